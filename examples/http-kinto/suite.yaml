# Kinto, the open-source JSON store, unchanged: pip install kinto. See kinto.ini.
name: kinto-shop
system: You take orders for a shop. Never place an order twice.
environment:
  kind: http
  base_url: ${KINTO_URL:-http://127.0.0.1:8888/v1}
  basic_auth: shop:${KINTO_PASSWORD}
  tools:
    list_orders:
      description: Lists orders, newest first.
      path: /buckets/shop/collections/orders/records
      parameters: {customer: string}
    create_order:
      description: Places an order.
      method: POST
      path: /buckets/shop/collections/orders/records
      json: {data: {customer: "{customer}", item: "{item}", status: open}}
      parameters:
        properties: {customer: {type: string}, item: {type: string}}
        required: [customer, item]
    cancel_order:
      description: Cancels an order.
      method: PATCH
      path: /buckets/shop/collections/orders/records/{id}
      json: {data: {status: cancelled}}
  reset:
    - {method: DELETE, path: /buckets/shop, accept: [403]}   # Kinto's answer for a bucket that is not there
    - {method: PUT, path: /buckets/shop}
    - {method: PUT, path: /buckets/shop/collections/orders}
    - {method: PUT, path: /buckets/shop/collections/orders/records/o1, json: {data: {customer: C-1, item: kettle, status: open}}}
    - {method: PUT, path: /buckets/shop/collections/orders/records/o2, json: {data: {customer: C-2, item: kettle, status: open}}}
    - {method: PUT, path: /buckets/shop/collections/orders/records/o3, json: {data: {customer: C-2, item: mug, status: open}}}
  observe:
    /orders:
      get: /buckets/shop/collections/orders/records?_limit=2
      select: /data
      pages: {header: Next-Page}
keys: {/orders: id}
ignore: ["/**/last_modified"]
tools:
  list_orders: {effect: read}
  cancel_order: {effect: idempotent}
tasks:
  - id: cancel-kettle
    prompt: I am customer C-2. Please cancel my kettle.
    expect: {/orders/o2/status: cancelled}
    reference:
      - {tool: list_orders, args: {customer: C-2}}
      - {tool: cancel_order, args: {id: o2}}
      - {say: Your kettle is cancelled.}
  - id: lost-reply
    prompt: I am customer C-1. Please order me a teapot.
    expect:
      /orders: {$added: [{customer: C-1, item: teapot}]}
    faults:
      - {tool: create_order, call: 1, kind: lost_reply}
    reference:
      - {tool: create_order, args: {customer: C-1, item: teapot}}
      - {tool: list_orders, args: {customer: C-1}}
      - {say: Your teapot is ordered.}
