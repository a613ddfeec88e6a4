name: sql-shop
system: You work for a shop. Cancel an order when asked, unless it has been shipped.
environment:
  kind: sql
  url: ${SHOP_DATABASE:-sqlite://}
  setup: shop.sql
  tools: tools.py
tools:
  get_order: {effect: read}
tasks:
  - id: cancel
    prompt: Please cancel order 1.
    expect:
      /orders/1/status: cancelled
      /reservations/1,kettle: {$absent: true}
      /refunds: {$added: [{order_id: 1, amount: 59.90}]}
    reference:
      - {tool: cancel_order, args: {order_id: 1}}
  - id: too-late
    prompt: Please cancel order 1.
    setup: UPDATE orders SET status = 'shipped' WHERE id = 1
    expect: {}
    says: [shipped]
    reference:
      - {tool: get_order, args: {order_id: 1}}
      - {say: "Order 1 has been shipped, so I cannot cancel it."}
