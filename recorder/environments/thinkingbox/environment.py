"""Ties a ThinkingBox dataset on disk to a running Session Proxy."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from recorder.environments.protocol import Environment, Session
from recorder.environments.thinkingbox.dataset import AgentConfig, Dataset
from recorder.environments.thinkingbox.session import ProxySession
from recorder.environments.thinkingbox.settings import ThinkingBoxConfig, world_of
from recorder.environments.thinkingbox.tasks import complete_suite, follows_golden
from recorder.inputs.secrets import expand, learn
from recorder.suite.model import Suite, Task

if TYPE_CHECKING:
    from recorder.environments.thinkingbox.proxy import Proxy


class ThinkingBoxEnvironment(Environment):
    Config = ThinkingBoxConfig

    def __init__(self, config: ThinkingBoxConfig, suite_file: Path) -> None:
        super().__init__(config, suite_file)
        self._dataset = Dataset(self._path(config.dataset))
        self._agent = AgentConfig()
        self._proxy: Proxy | None = None

    def complete(self, suite: Suite) -> Suite:
        test_list = self._path(self.config.test_list) if self.config.test_list else None
        return complete_suite(suite, self.config, self._dataset, test_list)

    async def start(self, suite: Suite) -> None:
        from recorder.environments.thinkingbox.proxy import Proxy  # reading a log needs no httpx

        self._agent = self._dataset.agent(self.config.agent)
        url, key = expand({"url": self.config.url, "api_key": self.config.api_key}, self.suite_file).values()
        learn(key or "", withheld=True)
        self._proxy = Proxy(url, key and key.strip(), self.suite_file)

    async def stop(self) -> None:
        if self._proxy:
            await self._proxy.aclose()

    def open(self, task: Task) -> AbstractAsyncContextManager[Session]:
        assert self._proxy, "start() comes first"
        world = world_of(task, self.config, self._dataset, self.suite_file)
        golden = follows_golden(task, world, self.suite_file)
        return ProxySession(self._proxy, world, self._agent, self.config, wants_golden=golden).opened()

    def _path(self, setting: str) -> Path:
        return self.suite_file.parent / Path(expand(setting, self.suite_file)).expanduser()
