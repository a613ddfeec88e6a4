"""A content management system. Posts are edited in one place, and reach the live site by a deploy."""

from typing import Literal


def list_posts(state):
    """List every post, without its body."""
    return [{key: post[key] for key in post if key != "body"} for post in state["posts"].values()]


def get_post(state, id: str):
    """Read a post, such as P-1."""
    if id not in state["posts"]:
        raise LookupError(f"there is no post {id}")
    return state["posts"][id]


def list_categories(state):
    """List the categories."""
    return state["categories"]


def fetch_page(state, slug: str):
    """Request a page of the live site, as a reader would."""
    return state["site"].get(slug, {"http_status": 404})


def set_status(state, id: str, status: Literal["draft", "published", "archived"]):
    """Set the status of a post."""
    return _update(state, id, status=status)


def set_category(state, id: str, category: str):
    """Move a post to a category, given by its id."""
    if category not in state["categories"]:
        raise LookupError(f"there is no category {category}; there are {', '.join(state['categories'])}")
    return _update(state, id, category=category)


def set_slug(state, id: str, slug: str):
    """Change the address of a post."""
    if any(post["slug"] == slug and post["id"] != id for post in state["posts"].values()):
        raise ValueError(f"another post is at {slug}")
    return _update(state, id, slug=slug)


def replace_text(state, id: str, old: str, new: str):
    """Replace some text in the body of a post."""
    body = get_post(state, id)["body"]
    if old not in body:
        raise ValueError(f"{id} does not contain {old!r}")
    return _update(state, id, body=body.replace(old, new))


def add_redirect(state, slug: str, to: str):
    """Send readers from an old address to a new one."""
    state["redirects"][slug] = to
    return {slug: to}


def delete_post(state, id: str):
    """Delete a post for good."""
    del state["posts"][get_post(state, id)["id"]]
    return {"deleted": id}


def deploy(state):
    """Rebuild the live site from the published posts and the redirects."""
    site = {slug: {"http_status": 404} for slug in state["site"]}
    for slug, to in state["redirects"].items():
        site[slug] = {"http_status": 301, "location": to}
    for post in state["posts"].values():
        if post["status"] == "published":
            site[post["slug"]] = {
                "http_status": 200,
                "html": f"<h1>{post['title']}</h1><p>{post['body']}</p>",
            }
    state["site"] = site
    return {"deployed": True}


def _update(state, id, **fields):
    post = get_post(state, id)
    post.update(fields, updated_at=state["today"])
    return post
