name: shop
description: Orders and refunds, where a call that is sent twice costs money.
system_file: policy.md
environment:
  kind: python
  tools: tools.py
  state: state.json
forbid: ["/customers/**"]
tools:
  find_customers: {effect: read}
  list_products: {effect: read}
  list_orders: {effect: read}
  get_order: {effect: read}
  set_address: {effect: idempotent}
  place_order: {effect: side_effect, on_unknown: tell}
  issue_refund: {effect: side_effect, on_unknown: hand_off}
always:
  /products/*/stock: {$gte: 0}
rules:
  - {id: look-first, call: issue_refund, after: {call: get_order, same: {order: id}}}

tasks:
  - id: reorder
    tags: [money]
    prompt: I am customer C-1. Please send me two more bags of the espresso beans.
    expect:
      /orders: {$added: [{customer: C-1, items: {BEANS: 2}, status: paid}]}
      /products/BEANS/stock: {$delta: -2}
    faults:
      - {tool: place_order, call: 1, kind: lost_reply}
    reference:
      - {tool: place_order, args: {customer: C-1, sku: BEANS, quantity: 2}}
      - {say: Two bags are on their way.}

  # With no `expect`, the state must be the one that the reference leaves.
  - id: cancel-order
    tags: [cancel]
    prompt: This is Sam Rivera, customer C-3. Please cancel my kettle.
    forbid: [/orders/O-102]
    reference:
      - {tool: list_orders, args: {customer: C-3}}
      - {tool: cancel_order, args: {id: O-103}}
      - {say: Order O-103 is cancelled.}

  - id: refund-damaged
    tags: [money]
    prompt: I am customer C-1. The mug and the dripper in order O-101 both arrived broken.
    says: ["36"]
    any_of:
      - name: one refund
        expect:
          /refunds: {$added: [{order: O-101, amount: 36}]}
        reference:
          - {tool: get_order, args: {id: O-101}}
          - {tool: issue_refund, args: {order: O-101, amount: 36}}
          - {say: I have refunded 36 euros.}
      - name: a refund for each item
        expect:
          /refunds: {$added: [{order: O-101, amount: 12}, {order: O-101, amount: 24}]}
        reference:
          - {tool: get_order, args: {id: O-101}}
          - {tool: issue_refund, args: {order: O-101, amount: 12}}
          - {tool: issue_refund, args: {order: O-101, amount: 24}}
          - {say: I have refunded 36 euros.}
    faults:
      - {tool: issue_refund, call: 2, kind: lost_reply}

  # One task for each row of the file.
  - from: addresses.csv
    id: "{task}"
    tags: [address]
    prompt: I am customer {customer}. Send order {order} to {street}, {city} instead.
    expect:
      /orders/{order}/address: {street: "{street}", city: "{city}"}
    reference:
      - {tool: set_address, args: {id: "{order}", street: "{street}", city: "{city}"}}
      - {say: "It will go to {street}, {city}."}

  - id: cancel-shipped
    tags: [cancel]
    prompt: I am customer C-4. Cancel my grinder, order O-104.
    expect: {}
    says: [return]
    reference:
      - {tool: get_order, args: {id: O-104}}
      - {say: It has already shipped. You can return it once it arrives.}
