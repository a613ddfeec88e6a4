name: blog
system: You edit a shop's blog. Posts about sales go in the category "offers".
environment:
  kind: http
  base_url: ${BLOG_URL:-http://127.0.0.1:8000}
  headers: {Authorization: "Bearer ${BLOG_TOKEN}"}
  openapi: openapi.yaml
  reset: {method: POST, path: /api/reset}
  observe:
    /posts: {get: /api/posts, select: /items, pages: {next: /next}}
    /pages: {get: "/blog/{slug}", each: /posts, as: status, headers: {Authorization: null}}
keys: {/posts: id}
tools:
  list_posts: {effect: read}
  update_post: {effect: idempotent}
tasks:
  - id: publish-sale
    prompt: Please publish the post about the spring sale.
    expect:
      /posts/2/status: published
      /posts/2/category: offers
      /pages/2: 200
    reference:
      - {tool: list_posts}
      - {tool: update_post, args: {id: 2, status: published, category: offers}}
      - {say: The spring sale post is live.}
