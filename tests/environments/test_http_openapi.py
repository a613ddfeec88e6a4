import json

import pytest
from jsonschema import Draft202012Validator

from recorder.environments.http.openapi import OpenApi
from recorder.environments.system.http_client import Site
from recorder.errors import BadInput
from tests.environments.served import Canned, session_on, suite_with

MODERN = """
openapi: 3.0.3
paths:
  /reset: {post: {operationId: reset}}
  /nodes/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      parameters:
        - {name: tags, in: query, explode: false, schema: {type: array}}
        - {name: filter, in: query, style: deepObject, schema: {type: object}}
        - {name: If-Match, in: header, schema: {type: string}}
        - {name: X-Key, in: header, required: true, schema: {type: string}}
    put:
      operationId: save
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Node"}}}}
    post:
      operationId: save
      requestBody: {content: {application/x-www-form-urlencoded: {schema: {properties: {id: {}}}}}}
components:
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: integer}}
  schemas:
    Node:
      allOf:
        - {required: [id, name], properties: {id: {readOnly: true}, name: {type: string, nullable: true}}}
        - properties:
            example: {type: number, minimum: 0, exclusiveMinimum: true}
            children: {type: array, items: {$ref: "#/components/schemas/Node"}}
"""
SWAGGER = """
swagger: "2.0"
paths:
  /pets:
    post:
      operationId: add
      parameters:
        - {name: kinds, in: query, type: array, items: {type: string}}
        - {name: pet, in: body, required: true, schema: {type: array}}
"""


def described(tmp_path, text, encoding="utf-8"):
    (tmp_path / "api.yaml").write_text(text, encoding=encoding, newline="\r\n")
    return OpenApi(tmp_path / "api.yaml")


def sent(operation, **args):
    request = operation.request(Site("http://127.0.0.1", {}), args)
    return request.url.path, dict(request.url.params), request.read()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_becomes_arguments_in_plain_json_schema(tmp_path, encoding):
    save = described(tmp_path, MODERN, encoding).operation("save", ())
    Draft202012Validator.check_schema(save.spec.parameters)
    assert save.spec.parameters == {
        "type": "object",
        "required": ["id", "name"],
        "properties": {
            "id": {"type": "integer"},
            "name": {"type": ["string", "null"]},
            "example": {"type": "number", "exclusiveMinimum": 0},
            "children": {"type": "array", "items": {}},
        },
    }
    assert sent(save, id=1, name=None) == ("/nodes/1", {}, b'{"name":null}')


def test_parameters_are_written_in_their_style(tmp_path):
    api = described(tmp_path, MODERN)
    get = api.operation("get_nodes_id", ["x-key"])
    assert list(get.spec.parameters["properties"]) == ["id", "tags", "filter", "If-Match"]
    assert sent(get, id=1, tags=["a", "b"], filter={"n": 2})[1] == {"tags": "a,b", "filter[n]": "2"}
    with pytest.raises(ValueError, match="unknown argument 'X-Key'"):
        sent(get, id=1, **{"X-Key": "mine"})
    assert sent(api.operation("save_2", ()), id=1, body={"id": "a b"}) == ("/nodes/1", {}, b"id=a+b")
    add = described(tmp_path, SWAGGER).operation("add", ())
    assert sent(add, kinds=["a", "b"], body=[1]) == ("/pets", {"kinds": "a,b"}, b"[1]")


def test_schemas_that_multiply_stay_small(tmp_path):
    levels = {f"s{n}": {"properties": {k: {"$ref": f"#/s{n + 1}"} for k in "abcdefgh"}} for n in range(40)}
    post = {"requestBody": {"content": {"application/json": {"schema": {"$ref": "#/s0"}}}}}
    api = described(tmp_path, json.dumps({"paths": {"/a": {"post": post}}, **levels, "s40": {}}))
    assert len(json.dumps(api.operation("post_a", ()).spec.parameters)) < 100_000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<html></html>", "line 1: is not an OpenAPI"),
        (MODERN.replace("parameters/Id", "parameters/Gone"), r"line \d+: .*leads nowhere"),
        (MODERN.replace("#/components/schemas/Node", "node.yaml"), r"line \d+: .*another file"),
        (MODERN.replace("in: path, ", ""), r"line \d+: .*does not follow OpenAPI"),
    ],
)
def test_a_broken_description_is_named_with_its_line(tmp_path, text, cause):
    with pytest.raises(BadInput, match=f"api.yaml: {cause}"):
        described(tmp_path, text).operation("save", ())


@pytest.mark.parametrize(
    ("keys", "names"), [({}, ["get_nodes_id", "save", "save_2"]), ({"expose": ["save"]}, ["save"])]
)
async def test_the_agent_never_gets_the_reset(tmp_path, keys, names):
    described(tmp_path, MODERN)
    with Canned() as server:
        server.routes["/reset"] = {}
        usual = {
            "kind": "http",
            "base_url": server.url,
            "openapi": "api.yaml",
            "observe": "/s",
            "reset": "/reset",
        }
        async with session_on(suite_with(tmp_path, usual | keys)) as session:
            assert [tool.name for tool in session.tools] == names
