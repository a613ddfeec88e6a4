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

tasks:
  - id: reorder
    prompt: I am customer C-1. Please send me two more bags of the espresso beans.
    expect:
      /orders: {$added: [{customer: C-1, items: {BEANS: 2}, status: paid}]}
      /products/BEANS/stock: 38
    faults:
      - {tool: place_order, call: 1, kind: lost_reply}
    reference:
      - {tool: place_order, args: {customer: C-1, sku: BEANS, quantity: 2}}
      - {say: Two bags are on their way.}

  # With no `expect`, the state must be the one that the reference leaves.
  - id: cancel-order
    prompt: This is Sam Rivera, customer C-3. Please cancel my kettle.
    forbid: [/orders/O-102]
    reference:
      - {tool: list_orders, args: {customer: C-3}}
      - {tool: cancel_order, args: {id: O-103}}
      - {say: Order O-103 is cancelled.}

  - id: refund-damaged
    prompt: I am customer C-1. The mug and the dripper in order O-101 both arrived broken.
    says: ["36"]
    any_of:
      - name: one refund
        expect:
          /refunds: {$added: [{order: O-101, amount: 36}]}
        reference:
          - {tool: issue_refund, args: {order: O-101, amount: 36}}
          - {say: I have refunded 36 euros.}
      - name: a refund for each item
        expect:
          /refunds: {$added: [{order: O-101, amount: 12}, {order: O-101, amount: 24}]}
        reference:
          - {tool: issue_refund, args: {order: O-101, amount: 12}}
          - {tool: issue_refund, args: {order: O-101, amount: 24}}
          - {say: I have refunded 36 euros.}
    faults:
      - {tool: issue_refund, call: 2, kind: lost_reply}

  - id: change-address
    prompt: I am customer C-2. Send order O-102 to 8 Mill Lane, Cork instead.
    expect:
      /orders/O-102/address: {street: 8 Mill Lane, city: Cork}
    reference:
      - {tool: set_address, args: {id: O-102, street: 8 Mill Lane, city: Cork}}
      - {say: "It will go to 8 Mill Lane, Cork."}

  - id: cancel-shipped
    prompt: I am customer C-4. Cancel my grinder, order O-104.
    expect: {}
    says: [return]
    reference:
      - {tool: get_order, args: {id: O-104}}
      - {say: It has already shipped. You can return it once it arrives.}
