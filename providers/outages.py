"""Tells from one trial's model requests whether a server, and not the agent, is why it ended as it did."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from time import monotonic
from typing import cast

from providers.failures import ADVICE, STOPS, Blame, Failure, whose_fault
from providers.protocol import Provider, ProviderError, ProviderSetupError, Reply, Request, Stop

# A server has stalled once it is silent for twice as long as it ever was before an answer in this trial,
# and for a fifth of the trial's time or ten seconds.
_TIMES_THE_USUAL_SILENCE = 2
_SHARE_OF_THE_TIMEOUT = 0.2
_ENOUGH_SECONDS = 10.0
_SHORTEST_WAIT = 0.25
"""A program that drops a request sooner than this did not wait for the answer."""


@dataclass(slots=True, eq=False)
class Exchange:
    """One request and its answer."""

    host: str
    aside: str
    """The method and path of a request that asks for no reply, such as for embeddings. Otherwise empty."""
    started: float
    settled: float | None = None
    failure: Failure | None = None
    given_up: float | None = None
    last_heard: float | None = None
    longest_silence: float = 0.0

    @property
    def of_a_model(self) -> bool:
        return not self.aside

    def heard(self) -> None:
        """A part of the reply has come. A keep-alive ping is none."""
        self.longest_silence = max(self.longest_silence, self.silence)
        self.last_heard = monotonic()

    def answered(self) -> None:
        self.heard()
        self.settled = self.last_heard

    def failed(self, failure: Failure) -> None:
        self.settled, self.failure = monotonic(), failure

    def went_wrong_before(self, moment: float) -> bool:
        ended = self.settled if self.failure else self.given_up
        return ended is not None and ended <= moment

    @property
    def silence(self) -> float:
        return (self.settled or self.given_up or monotonic()) - (self.last_heard or self.started)


class Outages:
    """The requests of one trial, whether we send them or relay them."""

    def __init__(self) -> None:
        self._unrecovered: list[Exchange] = []
        """The requests that are open or went wrong, with no later one of their kind answered."""
        self._usual_silence: float | None = None
        self._lost_seconds = 0.0
        self._lost_to = ""

    @contextmanager
    def watching(self, host: str, aside: str = "") -> Iterator[Exchange]:
        self._unrecovered.append(exchange := Exchange(host, aside, monotonic()))
        try:
            yield exchange
        finally:
            exchange.given_up = None if exchange.settled else monotonic()
            self._forget_recovered()

    async def ask(self, provider: Provider, request: Request) -> Reply:
        """Sends a request of our own. Of another package's provider only the streamed text can be seen."""
        if complete_watched := getattr(provider, "complete_watched", None):
            return cast(Reply, await complete_watched(request, self))
        with self.watching("its provider") as exchange:

            def on_text(text: str) -> None:
                exchange.heard()
                if request.on_text:
                    request.on_text(text)

            reply = await provider.complete(replace(request, on_text=on_text))
            exchange.answered()
            return reply

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """Around a wait for our own rate limit, which is not the agent's time either."""
        started = monotonic()
        try:
            yield
        finally:
            self._lost_seconds += monotonic() - started
            self._lost_to = self._lost_to or "waiting for --rate-limit"

    def check_turn(self, *, crashed: bool) -> tuple[Stop, str] | None:
        """For an agent program that has ended. Returns how and why its model ended the trial, if it did.

        Even a program that ends well after an outage is not scored: it may only have apologised.
        """
        self._forget_recovered()
        # A service's worker may still be waiting for an answer, which has not gone wrong yet.
        left = [each for each in self._unrecovered if crashed or each.settled or each.given_up]
        self._unrecovered = [each for each in self._unrecovered if each not in left]
        ending = None
        for exchange in reversed(left):
            if exchange.failure is None:
                waited = exchange.of_a_model and exchange.silence >= self._stalled_after(_SHORTEST_WAIT)
                if waited or (crashed and not exchange.last_heard):
                    raise ProviderError(_trouble(exchange))
            else:
                stop = STOPS.get(self._raise_unless_agents(exchange, exchange.failure, crashed=crashed))
                if stop and exchange.of_a_model and (crashed or stop == "refused"):
                    ending = ending or (stop, exchange.failure.quoted())
        return ending

    def check_timeout(self, seconds: float | None) -> None:
        """For a trial whose `seconds` have run out. Raises unless the agent used them up itself."""
        self._forget_recovered()
        share = (seconds or 0) * _SHARE_OF_THE_TIMEOUT
        stalled = self._stalled_after(min(share, _ENOUGH_SECONDS))
        for exchange in reversed(self._unrecovered):
            # A program with a timeout of its own sits out one silence in several requests.
            earlier = (each for each in self._unrecovered if each.went_wrong_before(exchange.started))
            if exchange.failure is None and sum(each.silence for each in (*earlier, exchange)) >= stalled:
                raise ProviderError(f"the trial's time ran out: {_trouble(exchange)}")
            if exchange.failure:
                self._raise_unless_agents(exchange, exchange.failure, "the trial's time ran out: ")
        if self._lost_to and self._lost_seconds >= share:
            raise ProviderError(
                f"the trial's time ran out, with {self._lost_seconds:.1f} s of it lost: {self._lost_to}"
            )

    def _stalled_after(self, least: float) -> float:
        return max(least, _TIMES_THE_USUAL_SILENCE * (self._usual_silence or 0))

    def _fault(self, failure: Failure) -> Blame:
        return whose_fault(failure, first_request=self._usual_silence is None)

    def _raise_unless_agents(
        self, exchange: Exchange, failure: Failure, context: str = "", *, crashed: bool = False
    ) -> Blame:
        fault = self._fault(failure)
        if (
            exchange.aside
            and _only_probed(exchange, failure, fault)
            and (not crashed or fault is Blame.MODEL)
        ):
            return fault
        # Other trials may never make a request of this kind, so a fault in its setup does not stop the run.
        if fault in (Blame.OUTAGE, Blame.BARRED) or (exchange.aside and fault in ADVICE):
            raise ProviderError(context + _trouble(exchange))
        if fault in ADVICE:
            change = "; lower max_tokens in the agent" if fault is Blame.OUTPUT_LIMIT else ""
            raise ProviderSetupError(f"{exchange.host}: {ADVICE[fault]}{change} ({failure.quoted()})")
        return fault

    def _forget_recovered(self) -> None:
        for good in [each for each in self._unrecovered if each.settled and not each.failure]:
            self._unrecovered.remove(good)
            if good.of_a_model:
                self._usual_silence = max(self._usual_silence or 0, good.longest_silence)
            alike = (each for each in self._unrecovered if each.aside == good.aside)
            over = [each for each in alike if each.went_wrong_before(good.started)]
            self._unrecovered = [each for each in self._unrecovered if each not in over]
            if lost := [e for e in over if not e.failure or self._fault(e.failure) is Blame.OUTAGE]:
                self._lost_seconds += good.started - lost[0].started
                self._lost_to = _trouble(lost[-1])


def _only_probed(exchange: Exchange, failure: Failure, fault: Blame) -> bool:
    """Frameworks try paths that many servers lack or forbid, such as a list of models, and do without."""
    if fault is Blame.MODEL:
        return "model" not in failure.message.lower() or not exchange.aside.startswith("POST")
    return failure.status == 501 or (fault is Blame.KEY and not exchange.aside.startswith("POST"))


def _trouble(exchange: Exchange) -> str:
    if exchange.failure:
        request = f" on {exchange.aside}" if exchange.aside else ""
        return f"the model at {exchange.host} failed{request}: {exchange.failure.quoted()}"
    if exchange.last_heard:
        return f"the model at {exchange.host} had stalled in mid-reply for {exchange.silence:.1f} s"
    return f"the model at {exchange.host} had not answered after {exchange.silence:.1f} s"
