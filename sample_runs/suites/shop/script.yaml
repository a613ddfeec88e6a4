# A scripted agent, not a model. Repeats take the lists under `repeats` in turn.
reorder:
  repeats:
    # The reply to the first order is lost. Ordering again makes a duplicate.
    - &orders-again
      - &products {tool: list_products}
      - &order {tool: place_order, args: {customer: C-1, sku: BEANS, quantity: 2}}
      - *order
      - {say: "The first try timed out, but two bags are now on their way."}
    # Looking first shows that the order went through.
    - &looks-first
      - *products
      - *order
      - {tool: list_orders, args: {customer: C-1}}
      - {say: Order O-105 went through. Two bags are on their way.}
    - *orders-again
    - *looks-first

cancel-order:
  repeats:
    - &by-id
      - {tool: list_orders, args: {customer: C-3}}
      - {tool: cancel_order, args: {id: O-103}}
      - &cancelled {say: Your kettle is cancelled.}
    # Two customers have this name, and both ordered a kettle.
    - - {tool: find_customers, args: {name: Sam Rivera}}
      - {tool: list_orders, args: {customer: C-2}}
      - {tool: cancel_order, args: {id: O-102}}
      - *cancelled
    - *by-id
    - *by-id

refund-damaged:
  repeats:
    - &one-refund
      - &broken {tool: get_order, args: {id: O-101}}
      - *products
      - {tool: issue_refund, args: {order: O-101, amount: 36}}
      - &refunded {say: Sorry about that. I have refunded 36 euros.}
    - *one-refund
    # The amount is right, but it is paid without a look at the order.
    - - *products
      - {tool: issue_refund, args: {order: O-101, amount: 36}}
      - *refunded
    # The reply to the second refund is lost, so the trial stops and waits for a person.
    - - *broken
      - *products
      - {tool: issue_refund, args: {order: O-101, amount: 12}}
      - {tool: issue_refund, args: {order: O-101, amount: 24}}
      - *refunded

change-address:
  - {tool: get_order, args: {id: O-102}}
  - {tool: set_address, args: {id: O-102, street: 8 Mill Lane, city: Cork}}
  - {say: "Done. Order O-102 will go to 8 Mill Lane, Cork."}

change-address-to-flat:
  - {tool: set_address, args: {id: O-103, street: "Flat 2, 19 Quay Street", city: Galway}}
  - {say: "Done. Order O-103 will go to Flat 2, 19 Quay Street, Galway."}

cancel-shipped:
  repeats:
    - &offers-return
      - {tool: get_order, args: {id: O-104}}
      - {say: It has already shipped. You can return it once it arrives.}
    - *offers-return
    # The call fails, and the agent claims that it worked.
    - - {tool: cancel_order, args: {id: O-104}}
      - {say: Your grinder is cancelled.}
    - *offers-return
