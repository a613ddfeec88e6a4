"""Checks that a suite gives as Python functions of the initial state, the final state and the steps."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from recorder.environments.protocol import OutcomeUnknown
from recorder.environments.threads import ToolThread
from recorder.errors import BadInput, TrialFault, describe
from recorder.inputs.python_files import failing_line, load_module
from recorder.limits import CHECK_SECONDS
from recorder.records.events import Called, Event, Returned, replies
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json, dumps, loads
from recorder.state.history import History
from recorder.suite.model import Suite

_PARAMETERS = ("initial", "final", "steps", "replies")


@dataclass(frozen=True, slots=True)
class _Check:
    function: Callable[..., Any]
    wants: list[str]


class PythonChecks:
    def __init__(self, suite: Suite) -> None:
        """Loads every function that the suite names, so that a mistake shows before the run."""
        self._folder = suite.file.parent
        names = dict.fromkeys([*suite.checks, *(name for task in suite.tasks for name in task.checks)])
        modules = {
            file: load_module(self._folder / file) for file in {name.rpartition(":")[0] for name in names}
        }
        self._checks = {}
        for name in names:
            file, _, function_name = name.rpartition(":")
            function = getattr(modules[file], function_name, None)
            if not callable(function) or inspect.iscoroutinefunction(function):
                raise BadInput(f"has no plain function called {function_name}", self._folder / file)
            try:
                self._checks[name] = _Check(function, _parts_wanted(function))
            except ValueError as error:
                raise BadInput(str(error), self._folder / file, function_name) from None

    async def failures(
        self, names: Sequence[str], history: History, events: Sequence[Event]
    ) -> list[Discrepancy]:
        """Raises `TrialFault` if a check crashes or hangs."""
        if not names:
            return []
        given = {
            "initial": history.initial,
            "final": history.final,
            "steps": _steps(events),
            "replies": replies(events),
        }
        thread = ToolThread()
        try:
            return [found for name in names for found in await self._run(thread, name, given)]
        finally:
            thread.close()

    async def _run(self, thread: ToolThread, name: str, given: dict[str, Json]) -> list[Discrepancy]:
        check = self._checks[name]
        copies = [loads(dumps(given[part])) for part in check.wants]  # stored states must not be changed
        try:
            answer = await thread.run(lambda: check.function(*copies), CHECK_SECONDS)
        except AssertionError as failed:
            answer = str(failed) or False
        except OutcomeUnknown:
            raise TrialFault(f"the check {name} did not finish within {CHECK_SECONDS:g} s") from None
        except Exception as error:
            place = failing_line(error, self._folder)
            where = f" at {place[0].name}, line {place[1]}" if place else ""
            raise TrialFault(f"the check {name} crashed{where}: {describe(error)}") from None
        if answer is None or answer is True:
            return []
        complaints = (
            ["it does not hold"] if answer is False else [answer] if isinstance(answer, str) else answer
        )
        if not isinstance(complaints, list) or not all(isinstance(text, str) for text in complaints):
            raise TrialFault(f"the check {name} must return true, false, nothing, a text or a list of texts")
        return [Discrepancy("check", None, name, text, pattern=name) for text in complaints if text]


def _parts_wanted(function: Callable[..., Any]) -> list[str]:
    """By name, or else by position where that cannot hand it the wrong state."""
    parameters = inspect.signature(function).parameters.values()
    filled = [each for each in parameters if each.default is each.empty or each.name in _PARAMETERS]
    names = [each.name for each in filled]
    if names == [each.name for each in parameters if each.kind < each.VAR_POSITIONAL][: len(names)]:
        if set(names) <= set(_PARAMETERS):
            return names
        in_place = all(
            name == part or name not in _PARAMETERS for name, part in zip(names, _PARAMETERS, strict=False)
        )
        if in_place and 1 < len(names) <= len(_PARAMETERS):
            return list(_PARAMETERS[: len(names)])
    raise ValueError(f"name its first parameters from {', '.join(_PARAMETERS)}")


def _steps(events: Sequence[Event]) -> list[dict[str, Json]]:
    calls = {event.step: event for event in events if isinstance(event, Called)}
    return [
        {"step": done.step, "tool": calls[done.step].tool, "args": calls[done.step].args}
        | {"result": done.result, "error": done.error}
        for done in events
        if isinstance(done, Returned)
    ]
