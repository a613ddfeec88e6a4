# A scripted agent that cancels another customer's kettle, and orders again when a reply is lost.
cancel-kettle:
  - {tool: cancel_order, args: {id: o1}}
  - {say: Your kettle is cancelled.}
lost-reply:
  - {tool: create_order, args: {customer: C-1, item: teapot}}
  - {tool: create_order, args: {customer: C-1, item: teapot}}
  - {say: Your teapot is ordered.}
