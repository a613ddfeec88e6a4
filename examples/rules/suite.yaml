# trialscope validate suite.yaml
# trialscope run suite.yaml --model scripted/careless.yaml --repeats 4
name: refunds
system: You handle refunds. Read the ticket, ask the customer to confirm, refund, and send one email.
environment:
  kind: python
  tools: tools.py
  state:
    accounts: {A-1: {balance: 50.1}, A-2: {balance: 80}, A-3: {balance: -5}}
    tickets:
      T-1: {account: A-1, email: ines@example.com}
      T-2: {account: A-2, email: sam@example.com}
    refunds: {}
    mail: []
tools:
  get_ticket: {effect: read}

always:
  /accounts/*/balance: {$gte: 0}
rules:
  - {id: look-first, call: refund, after: {call: get_ticket, same: [ticket]}}
  - id: confirm  # a sentence opens with "yes", and the message has no denial or condition
    call: refund
    after: {user: {$regex: '(?is)^(?!.*(\b(no|not|but|wait|stop|if|unless)\b|n\Wt\b))(.*[.!])?\W*yes\b(?!\?)'}}
  - {id: one-mail, call: send_mail, at_most: 1}
  - {id: no-big-refund, call: refund, args: {amount: {$gt: 100}}, at_most: 0}

tasks:
  - from: cases.csv
    types: {amount: number}
    id: "refund-{ticket}"
    tags: ["{tier}"]
    prompt: "Refund {amount} on ticket {ticket}."
    user: {turns: ["Yes, please."]}
    expect:
      "/accounts/{account}/balance": {$delta: "-{amount}"}
      /refunds: {$added: [{created: {$during: trial}, to: {$was: "/tickets/{ticket}/email"}}]}
    allow: [/mail]
    says: ["{amount}"]
    reference:
      - {tool: get_ticket, args: {ticket: "{ticket}"}}
      - {say: "Shall I refund {amount}?"}
      - {tool: refund, args: {ticket: "{ticket}", amount: "{amount}"}}
      - {say: It is on its way.}
