"""What carries MCP messages, and knows more than the SDK's errors tell of why a request failed."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from typing import Any


class Transport(ABC):
    name: str
    """The server, as a message names it."""

    @abstractmethod
    def streams(self) -> AbstractAsyncContextManager[tuple[Any, Any]]:
        """What `ClientSession` reads and writes. Leaving ends the server, or the session on it."""

    @abstractmethod
    def begin_request(self) -> None:
        """Forget what went wrong with the last request alone."""

    @abstractmethod
    async def explain(self, error: BaseException | None) -> None:
        """Raise `TrialFault` or `OutcomeUnknown` if the transport is why a request failed.

        With no error, raise only if the transport is broken for good.
        """
