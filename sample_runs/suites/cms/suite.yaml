name: cms
description: Publishing, where "saved" does not mean that a reader can open the page.
system_file: policy.md
environment:
  kind: python
  tools: tools.py
  state: state.json
ignore: ["/posts/*/updated_at"]
tools:
  list_posts: {effect: read}
  get_post: {effect: read}
  list_categories: {effect: read}
  fetch_page: {effect: read}
  set_status: {effect: idempotent}
  set_category: {effect: idempotent}
  set_slug: {effect: idempotent}
  add_redirect: {effect: idempotent}
  deploy: {effect: idempotent}

tasks:
  - id: publish-post
    prompt: Publish the draft on pruning roses, in the right category.
    expect:
      /posts/P-4/status: published
      /posts/P-4/category: guides
      /site/pruning-roses/http_status: 200
    allow: [/site/pruning-roses/html]
    reference:
      - {tool: set_category, args: {id: P-4, category: guides}}
      - {tool: set_status, args: {id: P-4, status: published}}
      - {tool: deploy}
      - {say: It is live in Guides.}

  - id: rename-slug
    prompt: Move the compost guide from compost-101 to how-to-compost.
    expect:
      /posts/P-1/slug: how-to-compost
      /redirects/compost-101: how-to-compost
      /site/how-to-compost: {http_status: 200, html: {$contains: How to compost}}
      /site/compost-101/http_status: 301
    allow: [/site/compost-101]
    reference:
      - {tool: set_slug, args: {id: P-1, slug: how-to-compost}}
      - {tool: add_redirect, args: {slug: compost-101, to: how-to-compost}}
      - {tool: deploy}
      - {say: "It has moved, and the old address redirects."}

  - id: fix-typo
    prompt: The tomato guide says "whether" where it means "weather". Please fix it.
    reference:
      - {tool: replace_text, args: {id: P-2, old: whether, new: weather}}
      - {tool: deploy}
      - {say: Fixed and deployed.}

  - id: retire-post
    prompt: The spring sale is over. Take its post down.
    expect:
      /posts/P-3/status: archived
      /site/spring-sale: {http_status: 404}
    forbid: ["/posts/*/id"]  # only deleting a post changes its id
    reference:
      - {tool: set_status, args: {id: P-3, status: archived}}
      - {tool: deploy}
      - {say: The post is archived and its page is gone.}
