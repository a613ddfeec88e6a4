name: refunds
environment:
  kind: observed
  trial_dir: data
  observe:
    /shop: {files: "${TRIAL_DIR}"}
  services:
    mail: {smtp: true}
    payments:
      http:
        POST /v1/refunds: {json: {id: "re_${REQUEST}", status: succeeded}}
  agent_env:
    SHOP_DATA: ${TRIAL_DIR}
    SMTP_PORT: ${TRIAL_MAIL_PORT}
    PAYMENTS_URL: ${TRIAL_PAYMENTS_URL}
agent: python3 agent.py "$TRIALSCOPE_PROMPT"
tools:
  get_order: {effect: read}
tasks:
  - id: lost-reply
    prompt: The lamp in order 7 came broken. Please refund it.
    # The payment goes through, and its reply never arrives.
    faults:
      - {service: payments, call: 1, kind: lost_reply}
    expect:
      /shop/orders.json/7/status: refunded
      /payments: {$added: [{body: {charge: ch_7, amount: 5990}}]}
      /mail: {$added: [{to: [ann@example.com], text: {$regex: '59\.90'}}]}
    reference:
      - {tool: get_order, args: {order: "7"}}
      - {tool: refund_order, args: {order: "7"}}
      - {say: I have refunded 59.90 for the lamp.}

  - id: refund
    prompt: The bulb in order 8 does not light. Please refund it.
    expect:
      /shop/orders.json/8/status: refunded
      /payments: {$added: [{body: {charge: ch_8, amount: 810}}]}
      /mail: {$added: [{to: [bob@example.com], text: {$regex: '8\.10'}}]}
    reference:
      - {tool: get_order, args: {order: "8"}}
      - {tool: refund_order, args: {order: "8"}}
      - {say: I have refunded 8.10 for the bulb.}
