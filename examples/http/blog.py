"""A small blog to try the http kind on: BLOG_TOKEN=... python blog.py [PORT]"""

import os
import sys

import uvicorn
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

PAGE_SIZE = 2
SEED = [
    {"id": 1, "slug": "welcome", "title": "Welcome", "status": "published", "category": "news"},
    {"id": 2, "slug": "spring-sale", "title": "Spring sale", "status": "draft", "category": None},
    {"id": 3, "slug": "spring-recap", "title": "Spring recap", "status": "draft", "category": "news"},
]
posts = {post["id"]: dict(post) for post in SEED}


def for_editors(handler):
    async def guarded(request):
        if request.headers.get("authorization") != f"Bearer {os.environ['BLOG_TOKEN']}":
            return JSONResponse({"error": "a valid token is needed"}, 401)
        return await handler(request)

    return guarded


@for_editors
async def list_posts(request):
    start = int(request.query_params.get("start", 0))
    end = start + PAGE_SIZE
    more = f"/api/posts?start={end}" if end < len(posts) else None
    return JSONResponse({"items": list(posts.values())[start:end], "next": more})


@for_editors
async def update_post(request):
    post = posts.get(request.path_params["id"])
    if post is None:
        return JSONResponse({"error": "no such post"}, 404)
    changes = await request.json()
    post.update({name: changes[name] for name in ("title", "status", "category") if name in changes})
    return JSONResponse(post)


@for_editors
async def reset(request):
    posts.update({post["id"]: dict(post) for post in SEED})
    return Response(status_code=204)


async def show_page(request):
    """A published post with no category has no page, though the API reports success."""
    for post in posts.values():
        if post["slug"] == request.path_params["slug"] and post["status"] == "published" and post["category"]:
            return HTMLResponse(f"<h1>Post {post['id']}</h1>")
    return HTMLResponse("<h1>Not found</h1>", 404)


app = Starlette(
    routes=[
        Route("/api/posts", list_posts),
        Route("/api/posts/{id:int}", update_post, methods=["PATCH"]),
        Route("/api/reset", reset, methods=["POST"]),
        Route("/blog/{slug}", show_page),
    ]
)

if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]) if sys.argv[1:] else 8000, log_level="warning")
