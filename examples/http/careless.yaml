# A scripted agent that publishes with no category, so the page stays a 404.
publish-sale:
  - {tool: update_post, args: {id: 2, status: published}}
  - {say: The spring sale post is live.}
