"""The keys of the `http` kind."""

from typing import Self

from pydantic import Field, model_validator

from recorder.environments.system.settings import Method, ServerConfig, StateSource, Text
from recorder.state.codec import Json
from recorder.suite.model import Section


class HttpTool(Section):
    """Arguments fill `{NAME}`. The rest go in the query for GET, HEAD and DELETE, or else in a JSON body."""

    method: Method = "GET"
    path: str
    description: str = ""
    parameters: dict[str, Json] | None = None
    """A JSON Schema for the arguments, or only its `properties`."""
    query: list[str] = []
    """Arguments that go in the query whatever the method."""
    body: Json = Field(default=None, alias="json")
    """The body, with `{NAME}` where an argument goes."""
    headers: dict[str, Text | None] = {}


class HttpConfig(ServerConfig):
    base_url: str
    openapi: str | None = None
    """An OpenAPI 3 or Swagger 2 file. Each operation is a tool."""
    tools: dict[str, HttpTool] = {}
    """Tools by name. One replaces the operation of the same name."""

    @model_validator(mode="after")
    def _has_tools(self) -> Self:
        if not (self.openapi or self.tools):
            raise ValueError("give openapi or tools")
        for tool in self.own_tools():
            raise ValueError(f"{tool!r} would be an MCP tool; a path starts with '/'")
        return self

    def server_url(self) -> str:
        return self.base_url

    def _shorthand(self, text: str) -> StateSource:
        return StateSource(get=text)
