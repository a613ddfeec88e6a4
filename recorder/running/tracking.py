"""Follows the state of one trial, step by step."""

from collections.abc import Callable

from recorder.environments.protocol import Session
from recorder.events import NoteKind
from recorder.judging.judge import Judge
from recorder.running.observation import changed_paths, named, observe
from recorder.state.codec import Json
from recorder.state.history import History
from recorder.state.patches import Patch, make_patch
from recorder.state.paths import Path, format_path
from recorder.suite.model import Settle


class Tracker:
    def __init__(
        self,
        session: Session,
        observed: Json,
        history: History,
        judge: Judge,
        settle: Settle | None,
        note: Callable[[NoteKind, str], None],
    ) -> None:
        self._session, self._history, self._judge = session, history, judge
        self._settle, self._note = settle, note
        self._before = self._observed = observed
        self._forbidden: set[Path] = set()

    async def look(self) -> Patch:
        """What has changed since the last look."""
        state, settled = await observe(self._session, self._settle, self._judge.checks)
        if self._settle and not settled:
            self._note("unsettled", f"the state was still changing after {self._settle.timeout:g} s")
        self._before, self._observed = self._observed, state
        return make_patch(self._before, state)

    def changed(self) -> str:
        """Where the last look found changes that are not ignored. Empty if nowhere."""
        return named(changed_paths(self._before, self._observed, self._judge.checks))

    def newly_forbidden(self) -> str:
        """Where the history's last state has forbidden changes that were not yet reported."""
        if not self._judge.checks.forbid:
            return ""
        new = self._judge.forbidden_paths(self._history.initial, self._history.final) - self._forbidden
        self._forbidden |= new
        return named(sorted(map(format_path, new)))
