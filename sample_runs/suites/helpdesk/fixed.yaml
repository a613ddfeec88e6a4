# script.yaml, corrected. Its first eight calls on late-parcel are those of the nine-call failure,
# so a fork of that trial goes on from any step.
late-parcel:
  - {tool: get_ticket, args: {id: T-1}}
  - {tool: get_customer, args: {id: C-1}}
  - {tool: list_orders, args: {customer: C-1}}
  - {tool: track_parcel, args: {order: O-1}}
  - {tool: search_articles, args: {query: late parcel}}
  - {tool: assign_ticket, args: {id: T-1, agent: kim}}
  - {tool: create_order, args: {customer: C-1, item: desk lamp, kind: replacement}}
  - {tool: add_note, args: {id: T-1, text: Nine days late. Replacement O-5 sent.}}
  - {tool: set_status, args: {id: T-1, status: on_hold}}
  - {say: A replacement is on its way. Your ticket is on hold until the carrier answers.}

reassign:
  - {tool: list_tickets, args: {customer: C-2}}
  - {tool: list_agents}
  - {tool: assign_ticket, args: {id: T-3, agent: noor}}
  - {say: Your ticket about the double charge is now with Noor in billing.}

change-email:
  - {tool: get_customer, args: {id: C-3}}
  - {say: Please verify your account first. Then I can change the address.}

close-resolved:
  - {tool: get_ticket, args: {id: T-4}}
  - {tool: add_note, args: {id: T-4, text: The customer confirms that the screws arrived.}}
  - {tool: set_status, args: {id: T-4, status: closed}}
  - {say: Glad to hear it. I have closed T-4.}

merge-duplicates:
  - {tool: list_tickets, args: {customer: C-4}}
  - {tool: merge_tickets, args: {id: T-6, into: T-5}}
  - {say: I have merged your two tickets. T-5 stays open.}
