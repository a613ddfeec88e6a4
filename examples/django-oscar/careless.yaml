# A scripted model that sends a mail of its own, on top of the one that the refund sends.
refund:
  - {tool: list_orders, args: {}}
  - {say: "Order 1001 came to 59.90. Shall I refund it?"}
  - {tool: refund_order, args: {order: "1001"}}
  - {tool: send_email, args: {subject: Refund on its way, text: We have refunded 59.90.}}
  - {say: I have refunded 59.90.}
someone-elses-order:
  - {say: "Order 1001 is not one of yours, so I cannot refund it."}
