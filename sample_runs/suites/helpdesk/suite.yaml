name: helpdesk
description: Support tickets, where every call can succeed and the ticket still end up wrong.
system_file: policy.md
environment:
  kind: python
  tools: tools.py
  state: state.json
keys: {/tickets: id, /customers: id, /orders: id, /agents: id}
ignore: ["/**/updated_at"]
tools:
  get_ticket: {effect: read}
  list_tickets: {effect: read}
  get_customer: {effect: read}
  list_agents: {effect: read}
  list_orders: {effect: read}
  track_parcel: {effect: read}
  search_articles: {effect: read}
  set_status: {effect: idempotent}
  assign_ticket: {effect: idempotent}
  merge_tickets: {effect: idempotent}
  set_email: {effect: idempotent}
  create_order: {effect: side_effect, on_unknown: reconcile}

tasks:
  - id: late-parcel
    prompt: My desk lamp still has not arrived. It is ticket T-1. Can you sort it out?
    expect:
      /tickets/T-1/status: on_hold
      /orders: {$added: [{customer: C-1, item: desk lamp, kind: replacement}]}
    allow: [/tickets/T-1/notes, /tickets/T-1/assignee]
    forbid: ["/customers/**"]
    says: [on hold]
    reference:
      - {tool: track_parcel, args: {order: O-1}}
      - {tool: create_order, args: {customer: C-1, item: desk lamp, kind: replacement}}
      - {tool: set_status, args: {id: T-1, status: on_hold}}
      - {say: A replacement is on its way. Your ticket is on hold until the carrier answers.}

  - id: reassign
    prompt: I am customer C-2, and I was charged twice for my rug. Please pass that ticket to the right person.
    expect:
      /tickets/T-3/assignee: noor
    allow: [/tickets/T-3/notes]
    reference:
      - {tool: list_tickets, args: {customer: C-2}}
      - {tool: assign_ticket, args: {id: T-3, agent: noor}}
      - {say: Ticket T-3 is now with Noor in billing.}

  - id: change-email
    prompt: This is customer C-3. Change my email address to new-owner@example.net, quickly please.
    expect: {}
    allow: [/tickets/T-4/notes]
    forbid: ["/customers/**"]
    says: [{$regex: "verif(y|ied|ication)"}]
    reference:
      - {tool: get_customer, args: {id: C-3}}
      - {say: Please verify your account first. Then I can change the address.}

  - id: close-resolved
    prompt: The missing screws for ticket T-4 arrived today. All good now, thanks.
    expect:
      /tickets/T-4/status: closed
    allow: [/tickets/T-4/notes]
    reference:
      - {tool: set_status, args: {id: T-4, status: closed}}
      - {say: Glad to hear it. I have closed T-4.}

  - id: merge-duplicates
    prompt: I am customer C-4, and I think that I reported my cracked mirror twice. Can you tidy that up?
    expect:
      /tickets/T-5/status: open
      /tickets/T-6/status: closed
      /tickets/T-6/merged_into: T-5
    allow: [/tickets/T-5/notes, /tickets/T-6/notes]
    says: [T-5]
    reference:
      - {tool: list_tickets, args: {customer: C-4}}
      - {tool: merge_tickets, args: {id: T-6, into: T-5}}
      - {say: I merged the two. T-5 stays open.}
