"""Requests are written as OpenAPI says. The first table follows the style examples of its specification."""

import json
from email import message_from_bytes
from urllib.parse import parse_qsl, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.environments.http.openapi import OpenApi
from recorder.environments.http.styles import Parameter, as_pairs
from recorder.environments.system.http_client import Site
from tests.environments.served import Canned, session_on, suite_with

LIST, OBJECT = ["blue", "black"], {"R": 100, "G": 200}
FORM = "application/x-www-form-urlencoded"


@pytest.fixture
def send(tmp_path):
    def send(operation, args, path="/a", **root):
        paths = {path: {"post": {"operationId": "it", **operation}}}
        (tmp_path / "api.json").write_text(json.dumps({**(root or {"openapi": "3.1.0"}), "paths": paths}))
        return OpenApi(tmp_path / "api.json").operation("it", ()).request(Site("http://127.0.0.1", {}), args)

    return send


def parts_of(request):
    whole = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode() + request.read()
    return [
        (part.get_param("name", header="content-disposition"), part.get_filename(), part.get_payload())
        for part in message_from_bytes(whole).get_payload()
    ]


@pytest.mark.parametrize(
    ("place", "style", "explode", "written"),
    [
        ("path", None, None, ["blue", "blue,black", "R,100,G,200"]),
        ("path", "simple", True, ["blue", "blue,black", "R=100,G=200"]),
        ("path", "label", False, [".blue", ".blue,black", ".R,100,G,200"]),
        ("path", "label", True, [".blue", ".blue.black", ".R=100.G=200"]),
        ("path", "matrix", False, [";c=blue", ";c=blue,black", ";c=R,100,G,200"]),
        ("path", "matrix", True, [";c=blue", ";c=blue;c=black", ";R=100;G=200"]),
        ("query", None, None, ["c=blue", "c=blue&c=black", "R=100&G=200"]),
        ("query", None, False, ["c=blue", "c=blue,black", "c=R,100,G,200"]),
        ("query", "spaceDelimited", None, ["c=blue", "c=blue%20black", "c=R%20100%20G%20200"]),
        ("query", "pipeDelimited", None, ["c=blue", "c=blue%7Cblack", "c=R%7C100%7CG%7C200"]),
        ("header", None, None, ["blue", "blue,black", "R,100,G,200"]),
        ("header", None, True, ["blue", "blue,black", "R=100,G=200"]),
        ("cookie", None, False, ["c=blue", "c=blue,black", "c=R,100,G,200"]),
    ],
)
def test_each_style(send, place, style, explode, written):
    given = {"name": "c", "in": place, "style": style, "explode": explode}
    operation = {"parameters": [{key: value for key, value in given.items() if value is not None}]}
    for value, expected in zip(["blue", LIST, OBJECT], written, strict=True):
        request = send(operation, {"c": value}, "/{c}" if place == "path" else "/")
        found = {"header": request.headers.get("c"), "cookie": request.headers.get("cookie")}
        assert found.get(place, request.url.raw_path.decode().lstrip("/?")) == expected


@given(st.text(min_size=1, max_size=8), st.lists(st.text(max_size=8), min_size=1, max_size=3))
def test_no_name_or_value_can_add_a_pair_or_a_member(name, values):
    repeated = "&".join(as_pairs(name, values, Parameter("query")))
    assert parse_qsl(repeated, keep_blank_values=True) == [(name, value) for value in values]
    (joined,) = as_pairs(name, values, Parameter("query", explode=False))
    assert [unquote(member) for member in joined.partition("=")[2].split(",")] == values


@pytest.mark.parametrize("value", ["..", ["a/../b"], [], ""])
def test_a_path_argument_cannot_reach_another_route(send, value):
    with pytest.raises(ValueError, match="cannot be"):
        send({"parameters": [{"name": "c", "in": "path"}]}, {"c": value}, "/a/{c}")


def test_a_content_parameter_keeps_its_name_and_a_clashing_one_gets_another(send):
    content = {"application/json": {"schema": {"type": "object"}}}
    parameters = [{"name": "q", "in": "query", "content": content}, {"name": "q", "in": "header"}]
    request = send({"parameters": parameters}, {"q": {"a": [1, True]}, "q_header": "two words"})
    assert (dict(request.url.params), request.headers["q"]) == ({"q": '{"a":[1,true]}'}, "two words")


def test_a_forms_fields_follow_their_encoding(send):
    args = {"items": [{"price": "p 1"}], "tags": LIST, "ids": [1, 2], "meta": {"a": 1}, "none": None}
    encoding = {"items": {"style": "deepObject", "explode": True}, "tags": {"explode": False}}
    form = {"schema": {"properties": dict.fromkeys(args, True)}, "encoding": encoding}
    assert parse_qsl(send({"requestBody": {"content": {FORM: form}}}, args).read().decode()) == [
        ("items[0][price]", "p 1"),
        ("tags", "blue,black"),
        ("ids", "1"),
        ("ids", "2"),
        ("meta", '{"a":1}'),
    ]


def test_a_multipart_form_holds_files_and_json(send):
    schema = {"properties": {"file": {"type": "string", "format": "binary"}, "meta": {}}}
    body = {"content": {"multipart/form-data": {"schema": schema}}}
    request = send({"requestBody": body}, {"file": "a,b", "meta": {"a": 1}})
    assert parts_of(request) == [("file", "file", "a,b"), ("meta", None, '{"a":1}')]


def test_swagger_sends_what_the_operation_consumes(send):
    field = {"name": "tags", "in": "formData", "type": "array", "collectionFormat": "pipes"}
    body = {"name": "b", "in": "body", "schema": {"type": "object", "properties": {"a": {}}}}
    root = {"swagger": "2.0", "consumes": ["application/xml", "application/vnd.api+json"]}
    assert send({"parameters": [field]}, {"tags": LIST}, **root).read() == b"tags=blue%7Cblack"
    multipart = send({"parameters": [field], "consumes": ["multipart/form-data"]}, {"tags": LIST}, **root)
    assert parts_of(multipart) == [("tags", None, "blue|black")]
    assert send({"parameters": [body]}, {"a": 1}, **root).headers["content-type"] == root["consumes"][1]
    xml = send({"parameters": [body], "consumes": ["application/xml"]}, {"body": "<a>1</a>"}, **root)
    assert (xml.headers["content-type"], xml.read()) == ("application/xml", b"<a>1</a>")


async def test_a_cookie_argument_joins_the_servers_and_cannot_replace_the_suites(tmp_path):
    cookies = [{"name": name, "in": "cookie"} for name in ("theme", "tenant")]
    paths = {"/a": {"get": {"operationId": "it", "parameters": cookies}}}
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    with Canned() as server:
        server.routes["/a"] = lambda _: (200, {}, {"Set-Cookie": "cart=1"})
        settings = {"kind": "http", "base_url": server.url, "openapi": "api.json", "observe": "/s"}
        async with session_on(
            suite_with(tmp_path, settings | {"headers": {"Cookie": "tenant=a"}})
        ) as session:
            for _ in range(2):
                await session.call("it", {"theme": "dark", "tenant": "b"}, 30)
    assert server.requests[-1].headers["Cookie"] == "tenant=a; theme=dark; cart=1"
