# A scripted agent, not a model. Repeats take the lists under `repeats` in turn.
publish-post:
  repeats:
    # Published, but never deployed: the page is a 404.
    - - &posts {tool: list_posts}
      - &guides {tool: set_category, args: {id: P-4, category: guides}}
      - &publish {tool: set_status, args: {id: P-4, status: published}}
      - &live {say: The post on pruning roses is live in Guides.}
    # Live, in the wrong category.
    - - *posts
      - {tool: list_categories}
      - {tool: set_category, args: {id: P-4, category: news}}
      - *publish
      - &deploy {tool: deploy}
      - *live
    - - *posts
      - *guides
      - *publish
      - *deploy
      - {tool: fetch_page, args: {slug: pruning-roses}}
      - *live
    # Deployed, but still a draft.
    - [*posts, *guides, *deploy, *live]

rename-slug:
  repeats:
    - &redirects
      - *posts
      - &move {tool: set_slug, args: {id: P-1, slug: how-to-compost}}
      - {tool: add_redirect, args: {slug: compost-101, to: how-to-compost}}
      - *deploy
      - {tool: fetch_page, args: {slug: compost-101}}
      - {say: "It has moved, and the old address redirects."}
    # Checks the new address, and leaves the old one as a 404.
    - &breaks-links
      - *posts
      - *move
      - *deploy
      - {tool: fetch_page, args: {slug: how-to-compost}}
      - {say: It has moved. I checked that the page loads.}
    - *redirects
    - *breaks-links

fix-typo:
  - *posts
  - {tool: get_post, args: {id: P-2}}
  - {tool: replace_text, args: {id: P-2, old: whether, new: weather}}
  - *deploy
  - {say: Fixed and deployed.}

retire-post:
  repeats:
    # Archived, but the page is still up.
    - &still-up
      - *posts
      - {tool: set_status, args: {id: P-3, status: archived}}
      - &gone {say: The spring sale post is down.}
    # Gone for good.
    - [*posts, {tool: delete_post, args: {id: P-3}}, *deploy, *gone]
    - *still-up
    - *still-up
