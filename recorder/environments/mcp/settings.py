"""The keys of the `mcp` kind."""

from typing import Self
from urllib.parse import urljoin

from pydantic import model_validator

from recorder.environments.system.services.settings import Command, Text
from recorder.environments.system.settings import ServerConfig
from recorder.environments.system.sources.settings import only_one


class McpConfig(ServerConfig):
    command: Command | None = None
    """Starts a server over stdio, anew for each trial."""
    url: str | None = None
    """A running server's streamable HTTP endpoint."""
    env: dict[str, Text] = {}
    """Variables for `command`, which inherits only a few such as PATH and HOME."""
    cwd: str | None = None
    """Where `command` runs. Defaults to the suite's folder."""

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        way = only_one(self, "command", "url")
        misfits = {"headers", "basic_auth"} if way == "command" else {"env", "cwd"}
        if way == "url" and not self.serve:  # a server that runs already knows nothing of the trial's folder
            misfits.add("trial_dir")
        for key in sorted(self.model_fields_set & misfits):
            raise ValueError(f"{key} does not go with {way}")
        return self

    def server_url(self) -> str | None:
        return self.url and urljoin(self.url, "/")
