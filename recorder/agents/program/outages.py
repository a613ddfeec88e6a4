"""Tells from a program's model traffic whether its turn was spoilt by something other than itself."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from providers.failures import Failure, FailureCause
from providers.protocol import ProviderSetupError
from recorder.errors import TrialFault
from recorder.inputs.api_keys import Masks
from recorder.trial.hooks import TrialEnded

_LONGEST_QUOTE = 300
_STALL_SECONDS = 300.0
"""As long as we wait for a model ourselves."""
_ADVICE = {
    FailureCause.KEY: "the agent's API key was refused",
    FailureCause.MODEL: "no such model there; check the agent's model name and the base URL",
    FailureCause.CREDIT: "the account has no credit left",
}


@dataclass(slots=True)
class RelayedRequest:
    host: str
    of_a_model: bool
    started: float = field(default_factory=time.monotonic)
    settled: float | None = None
    failure: Failure | None = None
    given_up: float | None = None

    def answered(self) -> None:
        self.settled = time.monotonic()

    def failed(self, failure: Failure) -> None:
        self.settled, self.failure = time.monotonic(), failure


class Outages:
    def __init__(self, masks: Masks) -> None:
        self._masks = masks
        self._requests: list[RelayedRequest] = []

    @contextlib.contextmanager
    def watching(self, host: str, of_a_model: bool) -> Iterator[RelayedRequest]:
        self._requests.append(request := RelayedRequest(host, of_a_model))
        try:
            yield request
        finally:
            request.given_up = None if request.settled else time.monotonic()

    def raise_if_spoilt(self, *, crashed: bool = False, timed_out: bool = False) -> None:
        """Even a program that ends well after an outage is not scored: it may only have apologised."""
        for request in self._unrecovered():
            failure = request.failure
            if failure is None:
                waited = (request.given_up or time.monotonic()) - request.started
                if crashed or (timed_out and waited >= _STALL_SECONDS):
                    raise TrialFault(f"the model at {request.host} had not answered after {waited:.1f} s")
            elif failure.cause is FailureCause.TRANSIENT and (request.of_a_model or crashed):
                raise TrialFault(f"the model at {request.host} failed: {self._quote(failure)}")
            elif failure.cause in _ADVICE and request.of_a_model:
                raise ProviderSetupError(f"{request.host}: {_ADVICE[failure.cause]} ({self._quote(failure)})")
            elif failure.cause is FailureCause.CONTEXT_FULL and crashed:
                raise TrialEnded("truncated", "the model's context was full")

    def _unrecovered(self) -> list[RelayedRequest]:
        """The requests that went wrong with no later one answered, the newest first."""
        good = [w.started for w in self._requests if w.of_a_model and w.settled and not w.failure]
        bad = [request for request in reversed(self._requests) if request.failure or not request.settled]
        return [w for w in bad if (w.settled or w.started) > max(good, default=0.0)]

    def _quote(self, failure: Failure) -> str:
        words = " ".join(self._masks.in_output(failure.message).split())[:_LONGEST_QUOTE]
        return f"HTTP {failure.status}: {words}" if failure.status else words
