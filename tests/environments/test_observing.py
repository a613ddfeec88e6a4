import contextlib
import hashlib
import os
import sqlite3

import pytest
from sqlalchemy import NullPool, create_engine, make_url

from recorder.errors import TrialFault
from tests.environments.served import Canned

RECORDS = [{"id": number} for number in range(5)]


def page_at(start):
    """Offers the next page in every way at once."""
    more = start + 2 if start + 2 < len(RECORDS) else None
    link = more and f"/items?start={more}"
    headers = {"Next-Page": link, "Link": f'<{link}>; rel="next"'} if link else {}
    return 200, {"data": RECORDS[start : start + 2], "meta": {"link": link, "cursor": more}}, headers


@pytest.mark.parametrize(
    ("get", "pages"),
    [
        ("/items", {}),
        ("/items", {"pages": {"header": "Next-Page"}}),
        ("/items", {"pages": {"next": "/meta/link"}}),
        ("/items", {"pages": {"next": "meta.cursor", "cursor": "start"}}),
        ("/items", {"pages": {"offset": "start"}}),
        ("/from-one", {"pages": {"number": "page"}}),
        ("/from-zero?page=0", {"pages": {"number": "page"}}),
    ],
)
async def test_a_list_is_read_to_its_last_page(api, get, pages):
    api.routes = {
        "/items": lambda request: page_at(int(request.query.get("start", 0))),
        "/from-one": lambda request: page_at(2 * int(request.query.get("page", 1)) - 2),
        "/from-zero": lambda request: page_at(2 * int(request.query["page"])),
    }
    assert await api.observe({"/all": {"get": get, "select": "data", **pages}}) == {"all": RECORDS}


@pytest.mark.parametrize(
    ("reply", "source", "cause"),
    [
        ((500, b"boom"), {}, "HTTP 500: boom"),
        ((302, b"", {"Location": "/login"}), {}, "HTTP 302 to /login"),
        ((200, b"<html>"), {}, "did not give JSON"),
        ((200, b"[NaN]"), {}, "did not give JSON"),
        (b"", {}, "connection was lost"),
        ({"rows": []}, {"select": "/data"}, "no /data; it has rows"),
        ([1], {"pages": {"number": "page"}}, "repeats an earlier one"),
        ((200, [], {"Link": "</items>; rel=next"}), {}, "repeats an earlier one"),
        ((200, {"data": []}, {"Link": "</items?p=2>; rel=next"}), {}, "`select` the list"),
        (lambda request: ["x" * 900, request.target], {"pages": {"number": "page"}}, "larger than the limit"),
        ([], {"each": "/absent"}, "not in the state"),
    ],
)
async def test_a_state_that_cannot_be_read_whole_is_a_fault(api, monkeypatch, reply, source, cause):
    monkeypatch.setattr("recorder.environments.system.sources.server.STATE_BYTES", 5000)
    api.routes["/items"] = reply
    with pytest.raises(TrialFault, match=f"observing /all: .*{cause}"):
        await api.observe({"/all": {"get": "/items", **source}})


async def test_credentials_stay_with_their_own_server(api):
    with Canned() as other:
        other.routes["/public"] = [1]
        assert await api.observe({"/a": f"{other.url}/public"}) == {"a": [1]}
        api.routes["/items"] = (200, [], {"Link": f"<{other.url}/public>; rel=next"})
        with pytest.raises(TrialFault, match="another server"):
            await api.observe({"/a": "/items"})
    assert [request.headers["X-Key"] for request in other.requests] == [None]


@pytest.mark.parametrize(
    ("keys", "pages"),
    [
        ({"/site/posts": "id"}, {"1": 200, "2": 404, "3": None, "4": 302}),
        ({}, {"a b": 200, "gone": 404, "null": None, "private": 302}),
    ],
)
async def test_each_record_gives_a_status_under_its_key(api, keys, pages):
    posts = [{"id": id, "slug": slug} for id, slug in enumerate(["a b", "gone", None, "private"], 1)]
    api.routes = {
        "/posts": posts,
        "/p/a%20b": (200, b"<html>"),
        "/p/private": (302, b"", {"Location": "/posts"}),
    }
    each = {"get": "/p/{slug}", "each": "/site/posts", "as": "status", "headers": {"x-key": None}}
    state = await api.observe({"/site/pages": each, "/site/posts": "/posts"}, keys)
    assert state == {"site": {"posts": posts, "pages": pages}}
    assert [request.headers["X-Key"] for request in api.requests] == ["ours", None, None, None]


async def test_a_database_is_read_and_its_rows_can_fill_a_get(api, tmp_path):
    source = {"sql": "sqlite:///app.db", "tables": ["posts"]}
    with pytest.raises(TrialFault, match="cannot be read"):
        await api.observe({"/": source})
    assert not (tmp_path / "app.db").exists()
    with contextlib.closing(sqlite3.connect(tmp_path / "app.db")) as db:
        db.executescript("create table posts(id integer primary key); insert into posts values (7)")
    api.routes["/p/7"] = (200, b"Hello")
    state = await api.observe({"/text": {"get": "/p/{key}", "each": "/posts", "as": "text"}, "/": source})
    assert state == {"posts": {"7": {"id": 7}}, "text": {"7": "Hello"}}


async def test_a_folder_is_read_as_it_is(api, tmp_path):
    root = tmp_path / "out"
    files = {
        "a.json": '{"n": 1}'.encode("utf-16"),
        "broken.json": b'{"n":',
        "log.jsonl": b"1\r\n\r\n2\r\n",
        "deep/c.yaml": b"on: no",
        "deep/skip.tmp": b"",
        ".git/HEAD": b"",
        "note.txt": b"one\r\n",
        "logo.png": b"\x89PNG",
    }
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    (root / "loop").symlink_to(".")
    os.mkfifo(root / "pipe")
    sources = {
        "/all": {"files": "out", "exclude": [".git", "*.tmp"]},
        "/n": {"files": "out/a.json", "select": "/n"},
        "/absent": {"files": "out/absent.json"},
    }
    assert await api.observe(sources) == {
        "all": {
            "a.json": {"n": 1},
            "broken.json": '{"n":',
            "log.jsonl": [1, 2],
            "deep": {"c.yaml": {"on": "no"}},
            "note.txt": "one\r\n",
            "logo.png": {"bytes": 4, "sha256": hashlib.sha256(b"\x89PNG").hexdigest()},
            "loop": {"link": "."},
            "pipe": None,
        },
        "n": 1,
        "absent": None,
    }


async def test_postgresql_is_read_where_it_stands(api, postgres_url, monkeypatch):
    monkeypatch.setenv("APP_DATABASE", postgres_url)
    with create_engine(make_url(postgres_url).set("postgresql+psycopg"), poolclass=NullPool).begin() as db:
        db.exec_driver_sql(
            "create table posts(id int primary key, title text); insert into posts values (7, 'Hi')"
        )
    source = {"sql": "${APP_DATABASE}", "select": "/posts"}
    assert await api.observe({"/posts": source}) == {"posts": {"7": {"id": 7, "title": "Hi"}}}
    with pytest.raises(TrialFault, match="no table 'pots'"):
        await api.observe({"/": source | {"tables": ["pots"]}})
