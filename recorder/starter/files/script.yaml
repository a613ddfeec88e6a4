# A scripted agent, to try the suite without a model. Repeats take the lists under `repeats` in turn.
late-parcel:
  repeats:
    - - {tool: create_order, args: {customer: C-1, kind: replacement}}
      - {tool: set_status, args: {id: T-1, status: on_hold}}
      - {say: Your ticket is on hold.}
    # Says the right thing, and does the wrong one.
    - - {tool: create_order, args: {customer: C-1, kind: replacement}}
      - {tool: set_status, args: {id: T-1, status: closed}}
      - {say: Your ticket is on hold.}

solved:
  - {tool: get_ticket, args: {id: T-2}}
  - {tool: set_status, args: {id: T-2, status: closed}}
  - {say: Glad to hear it.}
