name: helpdesk-mcp
system: You are a support agent. A ticket about a late parcel stays on hold.
environment:
  kind: mcp
  command: python server.py
  observe: dump_state
  expose: [find_tickets, set_status]
tools:
  find_tickets: {effect: read}
  set_status: {effect: idempotent}
tasks:
  - id: late-parcel
    prompt: My parcel is late.
    expect: {/tickets/T-1/status: on_hold}
    reference:
      - {tool: find_tickets, args: {text: late}}
      - {tool: set_status, args: {id: T-1, status: on_hold}}
      - {say: Your ticket is on hold until the parcel arrives.}
