"""Checks that a suite gives as Python functions of a trial's states, steps, messages and times."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from recorder.environments.protocol import OutcomeUnknown
from recorder.errors import BadInput, TrialFault, describe
from recorder.inputs.python_files import failing_line, load_module
from recorder.judging.times import TimeSpan
from recorder.limits import CHECK_SECONDS
from recorder.records.events import Called, Event, Returned, event_to_json, replies
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json, dumps, loads
from recorder.state.history import History
from recorder.state.paths import parse_path
from recorder.state.tables import private_copy
from recorder.suite.model import Suite, Task
from recorder.threads import ToolThread

_POSITIONAL = ("initial", "final", "steps", "replies")
"""What a check's parameters are given, in this order, where their names do not say."""
_PARAMETERS = (*_POSITIONAL, "events", "task", "started_at", "ended_at")
_EVENT_FIELDS = (
    *("role", "text", "reasoning", "relayed", "agent", "kind"),
    *("step", "after_step", "tool", "args", "effect", "result", "error"),
)
_ANSWERS = "true, false, nothing, a text, a mapping of text, step and path, or a list of texts and mappings"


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
        self,
        names: Sequence[str],
        history: History,
        events: Sequence[Event],
        task: Task | None = None,
        span: TimeSpan | None = None,
    ) -> list[Discrepancy]:
        """The discrepancies that the named checks find. Raises `TrialFault` if a check crashes or hangs."""
        if not names:
            return []
        parts: dict[str, Callable[[], Any]] = {
            "initial": lambda: private_copy(history.initial),
            "final": lambda: private_copy(history.final),
            "steps": lambda: _copy(_steps(events)),
            "replies": lambda: replies(events),
            "events": lambda: _copy([_event_json(event) for event in events]),
            "task": lambda: task and _copy({**task.model_dump(), "row": task.row and task.row.cells}),
            "started_at": lambda: span and span.started,
            "ended_at": lambda: span and span.ended,
        }
        thread, found = ToolThread(), []
        try:
            for name in names:
                answer = await self._answer(
                    thread, name, [parts[part]() for part in self._checks[name].wants]
                )
                found += [
                    _discrepancy(name, each, history.steps) for each in _complaints(answer) if each != ""
                ]
        finally:
            thread.close()
        return found

    async def _answer(self, thread: ToolThread, name: str, given: list[Any]) -> Any:
        function = self._checks[name].function
        try:
            return await thread.run(lambda: function(*given), CHECK_SECONDS)
        except AssertionError as failed:
            message = failed.args[0] if failed.args else None
            return message if isinstance(message, dict) and "text" in message else str(failed) or False
        except OutcomeUnknown:
            raise TrialFault(f"the check {name} did not finish within {CHECK_SECONDS:g} s") from None
        except Exception as error:
            place = failing_line(error, self._folder)
            where = f" at {place[0].name}, line {place[1]}" if place else ""
            raise TrialFault(f"the check {name} crashed{where}: {describe(error)}") from None


def _complaints(answer: Any) -> list[Any]:
    if answer is None or answer is True:
        return []
    if answer is False:
        return ["it does not hold"]
    return answer if isinstance(answer, list) else [answer]


def _discrepancy(name: str, complaint: Any, last_step: int) -> Discrepancy:
    match {"text": complaint} if isinstance(complaint, str) else complaint:
        case {"text": str(text), **place} if place.keys() <= {"step", "path"}:
            step, path = place.get("step"), place.get("path")
        case _:
            raise TrialFault(f"the check {name} must return {_ANSWERS}")
    if step is not None and not (type(step) is int and 1 <= step <= last_step):
        raise TrialFault(f"the check {name} named step {step!r}, and the trial has {last_step} steps")
    try:
        parse_path("" if path is None else str(path))
    except ValueError as error:
        raise TrialFault(f"the check {name} named a path that cannot be read: {error}") from None
    return Discrepancy("check", None if path is None else str(path), name, text, step=step, pattern=name)


def _parts_wanted(function: Callable[..., Any]) -> list[str]:
    """What each parameter of a check is given: by name, or by position where that is unambiguous."""
    parameters = inspect.signature(function).parameters.values()
    names = [
        each.name
        for each in parameters
        if each.default is each.empty
        or each.name in _POSITIONAL
        or (each.name in _PARAMETERS and each.default is None)
    ]
    if names == [each.name for each in parameters if each.kind < each.VAR_POSITIONAL][: len(names)]:
        if set(names) <= set(_PARAMETERS):
            return names
        in_place = all(
            name == part or name not in _POSITIONAL for name, part in zip(names, _POSITIONAL, strict=False)
        )
        if in_place and 1 < len(names) <= len(_POSITIONAL):
            return list(_POSITIONAL[: len(names)])
    raise ValueError(f"name its first parameters from {', '.join(_PARAMETERS)}")


def _copy(value: Json) -> Json:
    """A private copy of a value, since a check may change what it is given."""
    return loads(dumps(value))


def _steps(events: Sequence[Event]) -> list[dict[str, Json]]:
    calls = {event.step: event for event in events if isinstance(event, Called)}
    return [
        {"step": done.step, "tool": calls[done.step].tool, "args": calls[done.step].args}
        | {"result": done.result, "error": done.error}
        for done in events
        if isinstance(done, Returned)
    ]


def _event_json(event: Event) -> dict[str, Json]:
    fields = {name: getattr(event, name) for name in _EVENT_FIELDS if hasattr(event, name)}
    return {"type": event_to_json(event)["type"], **fields}
