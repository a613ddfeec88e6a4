# Check it with:  trialscope validate suite.yaml
# Run it with:    trialscope run suite.yaml --model scripted/script.yaml --repeats 4
system: |
  You are a support agent. A late parcel gets one replacement, and its ticket stays on hold.
  Close a ticket only when the customer says that the problem is solved.

environment:
  kind: python
  tools: tools.py
  state: state.json

keys: {/tickets: id, /orders: id}  # match these lists by id, so a path reads /tickets/T-1

tools:  # a tool that is not listed is taken to have side effects, and is never sent twice
  get_ticket: {effect: read}
  set_status: {effect: idempotent}

tasks:
  - id: late-parcel
    prompt: My parcel for ticket T-1 is late.
    expect:  # what must be true at the end; any other change fails the trial
      /tickets/T-1/status: on_hold
      /orders: {$added: [{customer: C-1, kind: replacement}]}
    allow: [/tickets/T-1/notes]  # may change
    forbid: [/tickets/T-2]  # must not change, even for one step
    says: [on hold]
    reference:  # one right way, with which `validate` tests the checks above
      - {tool: create_order, args: {customer: C-1, kind: replacement}}
      - {tool: set_status, args: {id: T-1, status: on_hold}}
      - {say: A replacement is on its way. Your ticket is on hold.}

  - id: solved
    prompt: The lamp in ticket T-2 works now, thanks.
    allow: [/tickets/T-2/notes]
    reference:  # with no `expect`, a trial must leave the state that this leaves
      - {tool: set_status, args: {id: T-2, status: closed}}
