"""A place in the inspector, as the argument of `view` or a link names it."""

import shlex
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlencode

from recorder.errors import BadInput
from recorder.records.runs import RunRecord
from recorder.store.database import Store
from recorder.store.runs import find_run
from recorder.store.trials import find_trial, load_trial, run_of

LINKED_SCREENS = ("queue", "disputes", "escalations")


class Place(NamedTuple):
    run: RunRecord
    trial: str | None = None
    step: int | None = None
    screen: str | None = None
    """One of `LINKED_SCREENS`."""

    def link(self, address: str) -> str:
        wanted = {"trial": self.trial, "step": self.step} if self.trial else {"run": self.run.name}
        parts = {**wanted, "screen": self.screen}.items()
        return f"{address}?{urlencode({name: value for name, value in parts if value is not None})}"

    def command(self, store: Store) -> str:
        """A store's URL is left out, since it may hold a password."""
        step = [] if self.step is None else ["--step", str(self.step)]
        file = ["--store", str(store.file.absolute())] if store.file else []
        return shlex.join(["trialscope", "view", self.trial or self.run.name, *step, *file])


def find_place(store: Store, target: str, step: int | None = None) -> Place:
    """A run, or else a trial."""
    try:
        run = find_run(store, target)
    except BadInput as no_run:
        try:
            trial = find_trial(store, target)
        except BadInput as no_trial:
            like_a_trial = target.count("/") > 1 or set(target.lower()) <= set("0123456789abcdef")
            raise no_trial if like_a_trial else no_run from None
        return _in_trial(store, trial, step)
    if step is not None:
        raise BadInput(f"--step needs a trial, and {target!r} is a run")
    return Place(run)


def place_in_link(store: Store, query: Mapping[str, str]) -> Place:
    if not query.get("trial"):
        screen = query.get("screen")
        return Place(find_run(store, query["run"]), screen=screen if screen in LINKED_SCREENS else None)
    try:
        step = int(query["step"]) if query.get("step") else None
    except ValueError:
        raise BadInput(f"the link's step must be a whole number, not {query['step']!r}") from None
    return _in_trial(store, find_trial(store, query["trial"]), step)


def _in_trial(store: Store, trial: str, step: int | None) -> Place:
    if step is not None and not 0 <= step <= (steps := len(load_trial(store, trial).steps)):
        raise BadInput(f"trial {trial} has no step {step}; it has {steps} steps")
    return Place(run_of(store, trial), trial, step)
