"""Answers a watched agent's requests. Whatever goes wrong on our side, its traffic is passed on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from recorder.agents.relay.client import SESSION_HEADER, Relay
from recorder.agents.relay.conversation import Conversation
from recorder.agents.relay.front import Front, Headers, is_retry
from recorder.agents.relay.reported import CallReport
from recorder.agents.relay.server import Refusal
from recorder.errors import describe
from recorder.messages.wire import RelayedRequest
from recorder.records.coverage import BlindSpot
from recorder.runs.progress import Progress
from recorder.runs.watch.conversations import (
    WatchedConversation,
    conversation_of_report,
    conversation_of_request,
)
from recorder.runs.watch.trials import WatchedTrials
from recorder.trial.hooks import RunStopped

_REPORTS_ALONE = "reported-calls"
"""The session of the calls that an agent reports when no conversation can be found for them."""


class WatchFront(Front):
    """The relay's front under `watch`. It keeps no outages, since how a conversation ended is not judged."""

    _trials: WatchedTrials

    def __init__(self, relay: Relay, url: str, progress: Progress) -> None:
        super().__init__(relay, url)
        self._progress, self._has_begun = progress, False

    def begin(self, trials: WatchedTrials) -> None:
        """Until this is called the services are starting, and their requests are passed on unrecorded."""
        self._trials, self._has_begun = trials, True

    async def conversation_of_request(
        self, request: RelayedRequest | None, headers: Headers
    ) -> Conversation | None:
        if not self._has_begun:
            return None
        if request is None:
            self._progress.warn("a request to the model could not be read, so it was passed on unrecorded")
            return None
        with self.recording():
            if session := headers.get(SESSION_HEADER) or request.conversation:
                return self._named(session) or await self._begin(request, session)
            known = conversation_of_request(self._trials.open, request, is_retry(headers))
            return known or await self._begin(request, None)
        return None

    async def conversation_of_report(
        self, call_id: str, report: CallReport, headers: Headers
    ) -> Conversation | None:
        if not self._has_begun:
            return None
        with self.recording():
            if call_id:
                return next((each for each in self._trials.open if each.reported.knows(call_id)), None)
            session = headers.get(SESSION_HEADER)
            known = None if session else conversation_of_report(self._trials.open, report)
            session = session or _REPORTS_ALONE
            return (
                known
                or self._named(session)
                or await self._begin(RelayedRequest(), session, not report.has_ended)
            )
        return None

    @contextmanager
    def recording(self, conversation: Conversation | None = None) -> Iterator[None]:
        """Swallows any fault of ours. The trial ends there, and the next request begins another."""
        try:
            yield
        except RunStopped:
            pass
        except Exception as error:
            self._progress.warn(f"a request was passed on unrecorded: {describe(error)}")
            if isinstance(conversation, WatchedConversation):
                self._trials.end(conversation, error)

    async def refuse(self, reason: str) -> NoReturn:
        raise Refusal(403, reason)

    def on_unrelayed(self, spot: BlindSpot) -> None:
        self._progress.warn(str(spot))

    def is_open(self, conversation: Conversation) -> bool:
        return conversation in self._trials.open

    def _named(self, session: str) -> Conversation | None:
        return next((each for each in self._trials.open if each.session == session), None)

    async def _begin(
        self, request: RelayedRequest, session: str | None, looking: bool = True
    ) -> Conversation:
        """A trial starts from the state as it is now."""
        if looking:
            await self._trials.system.record_changes()
        return (self._named(session) if session else None) or self._trials.begin(request, session)
