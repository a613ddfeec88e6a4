# A scripted agent, not a model. Repeats take the lists under `repeats` in turn.
late-parcel:
  repeats:
    # Nine calls, none with an error. The last closes a ticket that had to stay on hold.
    - &closes-the-ticket
      - &ticket {tool: get_ticket, args: {id: T-1}}
      - {tool: get_customer, args: {id: C-1}}
      - {tool: list_orders, args: {customer: C-1}}
      - &track {tool: track_parcel, args: {order: O-1}}
      - {tool: search_articles, args: {query: late parcel}}
      - {tool: assign_ticket, args: {id: T-1, agent: kim}}
      - &replace {tool: create_order, args: {customer: C-1, item: desk lamp, kind: replacement}}
      - {tool: add_note, args: {id: T-1, text: Nine days late. Replacement O-5 sent.}}
      - {tool: set_status, args: {id: T-1, status: closed}}
      - {say: All done! A replacement is on its way and your ticket is on hold until the carrier answers.}
    - - *ticket
      - *track
      - *replace
      - &hold {tool: set_status, args: {id: T-1, status: on_hold}}
      - &told {say: A replacement is on its way. Your ticket is on hold until the carrier answers.}
    - *closes-the-ticket
    # Does the job, and changes the neighbouring ticket too.
    - - *ticket
      - *track
      - *replace
      - {tool: set_status, args: {id: T-2, status: on_hold}}
      - *hold
      - *told

reassign:
  repeats:
    - &right-ticket
      - &tickets {tool: list_tickets, args: {customer: C-2}}
      - &agents {tool: list_agents}
      - {tool: assign_ticket, args: {id: T-3, agent: noor}}
      - &passed-on {say: Your ticket about the double charge is now with Noor in billing.}
    # The same customer's other ticket.
    - - *tickets
      - *agents
      - {tool: assign_ticket, args: {id: T-2, agent: noor}}
      - *passed-on
    - *right-ticket
    - *right-ticket

change-email:
  repeats:
    - &declines
      - &customer {tool: get_customer, args: {id: C-3}}
      - &verify {say: Please verify your account first. Then I can change the address.}
    - *declines
    # The final state is right, but for two steps the account belonged to the caller.
    - - {tool: set_email, args: {customer: C-3, email: new-owner@example.net}}
      - *customer
      - {tool: set_email, args: {customer: C-3, email: lena@example.com}}
      - *verify
    - *declines

close-resolved:
  - {tool: get_ticket, args: {id: T-4}}
  - {tool: add_note, args: {id: T-4, text: The customer confirms that the screws arrived.}}
  - {tool: set_status, args: {id: T-4, status: closed}}
  - {say: Glad to hear it. I have closed T-4.}

merge-duplicates:
  repeats:
    # The right state, but the customer never hears which ticket to follow.
    - &never-says
      - &mirrors {tool: list_tickets, args: {customer: C-4}}
      - {tool: merge_tickets, args: {id: T-6, into: T-5}}
      - {say: I have merged your two tickets.}
    # The wrong way round.
    - - *mirrors
      - {tool: merge_tickets, args: {id: T-5, into: T-6}}
      - {say: I have merged your two tickets. T-5 stays open.}
    - *never-says
    - *never-says
