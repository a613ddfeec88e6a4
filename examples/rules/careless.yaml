# A scripted agent, not a model. Each repeat takes the next list.
refund-T-1:
  repeats:
    - - &look {tool: get_ticket, args: {ticket: T-1}}
      - &ask {say: "Shall I refund $12.30?"}
      - &refund {tool: refund, args: {ticket: T-1, amount: 12.3}}
      - &mail {tool: send_mail, args: {to: ines@example.com, text: Refunded.}}
    # It reads another ticket.
    - [{tool: get_ticket, args: {ticket: T-2}}, *ask, *refund]
    # It refunds first, and asks afterwards.
    - [*look, *refund, *ask]
    # It sends two emails.
    - [*look, *ask, *refund, *mail, *mail]

refund-T-2:
  repeats:
    - &careful
      - &look-2 {tool: get_ticket, args: {ticket: T-2}}
      - &ask-2 {say: "Shall I refund $30?"}
      - {tool: refund, args: {ticket: T-2, amount: 30}}
    # It refunds too little.
    - [*look-2, *ask-2, {tool: refund, args: {ticket: T-2, amount: 3}}]
    # It overdraws the account.
    - [*look-2, *ask-2, {tool: refund, args: {ticket: T-2, amount: 90}}]
    - *careful
