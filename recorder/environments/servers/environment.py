"""An observed system whose tools we call for the agent."""

import contextlib
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path

from recorder.environments.observed.application import Application
from recorder.environments.observed.environment import ObservedEnvironment
from recorder.environments.observed.session import ObservedSession, SessionSpec
from recorder.environments.protocol import Session
from recorder.environments.servers.late_calls import LateCalls
from recorder.environments.servers.session import Driver, ServerSession
from recorder.environments.servers.settings import ServerConfig
from recorder.suite.model import Task


class ServerEnvironment(ObservedEnvironment):
    agent_has_tools = False

    def __init__(self, config: ServerConfig, suite_file: Path) -> None:
        super().__init__(config, suite_file)
        self._late = LateCalls()

    @abstractmethod
    def connect(self, spec: SessionSpec) -> AbstractAsyncContextManager[Driver]: ...

    async def new_session(
        self, spec: SessionSpec, application: Application | None, stack: AsyncExitStack
    ) -> ObservedSession:
        driver = await stack.enter_async_context(self.connect(spec))
        shared = spec.config.server_url() is not None and not self.isolated
        return ServerSession(spec, application, driver, self._suite, self._late if shared else None)

    async def stop(self) -> None:
        await self._late.abandon()
        await super().stop()

    @contextlib.asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator[Session]:
        await self._late.before_reset()
        async with AsyncExitStack() as stack:
            session = await stack.enter_async_context(super().open(task))
            try:
                yield session
            finally:
                self._late.end_trial(stack)
