"""Logs of Inspect, as `.json` or `.eval`. A sample is a task, and an epoch a repeat."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from providers.protocol import Usage
from recorder.formats.importers.chat import plain_text, tool_specs
from recorder.formats.importers.protocol import Format, LoggedTrial, LoggedVerdict
from recorder.formats.importers.transcript import Transcript, tool_call
from recorder.formats.reading.fields import get, identifier, items, mapping, need, text
from recorder.formats.reading.source import ZIP_MAGIC, Source, ZippedJson
from recorder.records.verdicts import End
from recorder.state.codec import Json, to_text
from recorder.state.patches import Patch, apply_patch, make_patch
from recorder.state.paths import parse_path


@dataclass(slots=True)
class StoreSteps:
    initial: Json = None
    patches: defaultdict[str, list[Patch]] = field(default_factory=lambda: defaultdict(list))
    """By call id, in order."""


class _Unknown(Exception):
    """The log does not show which call made a change."""


def store_steps(events: list[Json], final: Json, answered: list[str]) -> StoreSteps | None:
    """None unless every change has a known place, and together they give the store that was logged last."""
    follower = _Follower()
    try:
        for event in events:
            follower.see(event)
    except (_Unknown, LookupError, ValueError, TypeError, AttributeError):
        return None
    steps, results = follower.steps, Counter(answered)
    if steps.initial is None or not _same(follower.state, final):
        return None
    if any(any(patches[results[call] :]) for call, patches in steps.patches.items()):
        return None
    return steps if final or steps.initial or any(map(any, steps.patches.values())) else None


class _Follower:
    def __init__(self) -> None:
        self.steps = StoreSteps()
        self.state: Json = {}
        self._began: dict[str, tuple[Json, int]] = {}
        self._inside: set[str] = set()
        self._open: dict[str, str | None] = {}
        """The spans of the agent's own calls that have not ended, with their call ids."""
        self._calls, self._overlapped, self._strayed = 0, False, False

    def see(self, event: Json) -> None:
        kind, span = text(event, "event"), text(event, "id")
        if kind == "span_begin":
            self._began[span] = self.state, self._calls
            if (parent := text(event, "parent_id")) in self._inside or parent in self._open:
                self._inside.add(span)
            elif event.get("type") == "tool":
                self._begin_call(span)
        elif kind == "tool" and (unnamed := [each for each, call in self._open.items() if call is None]):
            self._open[unnamed[-1]] = span
        elif kind == "model" and not self._calls and self.steps.initial is None:
            self.steps.initial = self.state
        elif kind == "store" and text(event, "span_id") not in self._inside:
            self._change(text(event, "span_id"), items(event, "changes"))
        elif kind == "span_end" and span in self._open:
            self.steps.patches[self._open.pop(span) or ""].append(
                make_patch(self._began[span][0], self.state)
            )

    def _begin_call(self, span: str) -> None:
        if self._strayed:
            raise _Unknown
        if not self._calls:
            self.steps.initial = self.state
        self._overlapped = bool(self._open)
        self._open[span] = None
        self._calls += 1

    def _change(self, span: str, changes: list[Json]) -> None:
        state, calls_before = self._began[span]
        for change in changes:
            state = _changed(state, change)
        if _same(state, self.state):
            return
        if self._overlapped if span in self._open else calls_before != self._calls:
            raise _Unknown
        self._strayed = span not in self._open and self._calls > 0
        self.state = state


def _same(one: Json, other: Json) -> bool:
    return all(change[0] == "order" for change in make_patch(one, other))


def _changed(state: Json, change: Json) -> Json:
    """One operation of a JSON Patch. `state` is left as it is."""
    operation, value = change["op"], change.get("value")
    if operation in ("move", "copy"):
        _, holder, key = _locate(state, change["from"])
        value = holder[key]
        state = _changed(state, {"op": "remove", "path": change["from"]}) if operation == "move" else state
    route, holder, key = _locate(state, change["path"])
    if operation == "test":
        return state
    if isinstance(holder, list) and operation != "replace":
        removed = operation == "remove"
        return apply_patch(state, [["splice", route, key, int(removed), [] if removed else [value]]])
    return apply_patch(
        state, [["del", [*route, key]] if operation == "remove" else ["set", [*route, key], value]]
    )


def _locate(state: Json, pointer: str) -> tuple[list[str | int], Json, str | int]:
    route: list[str | int] = []
    for part in parse_path(pointer):
        state = state[route[-1]] if route else state
        route.append((len(state) if part == "-" else int(part)) if isinstance(state, list) else part)
    return route[:-1], state, route[-1]


_ATTACHED = "attachment://"
_LIMITS: dict[str, End] = {"context": "truncated", "time": "timeout", "working": "timeout"}
_WORDS = {"c": 1, "yes": 1, "true": 1, "p": 0.5, "i": 0, "n": 0, "no": 0, "false": 0}


def _recognises(source: Source) -> bool:
    spec = source.first.get("eval")
    return source.magic == ZIP_MAGIC or (isinstance(spec, dict) and bool(spec.keys() & {"task", "model"}))


def _read(source: Source) -> Iterator[LoggedTrial]:
    if source.magic != ZIP_MAGIC:
        samples = (value for name, value in source.members("samples") if name == "samples")
        yield from _trials(source, source.first, samples)
        return
    with ZippedJson(source) as zipped:
        # A log that is still being written has only the second.
        header = next((name for name in ("header.json", "_journal/start.json") if name in zipped.names), None)
        if header is None:
            raise source.error("is a zip file, but not an Inspect log; unpack it and import the logs in it")
        names = [name for name in zipped.names if name.startswith("samples/") and name.endswith(".json")]
        yield from _trials(source, zipped.read(header), map(zipped.read, names))


def _trials(source: Source, header: Json, samples: Iterator[Json]) -> Iterator[LoggedTrial]:
    if (status := text(header, "status") or "started") != "success":
        source.warn(f"its status is {status!r}, so samples may be missing")
    for sample in samples:
        attachments = mapping(sample, "attachments")
        yield _trial(_resolved(sample, attachments) if attachments else sample, mapping(header, "eval"))


def _resolved(value: Json, attachments: dict[str, Json]) -> Json:
    """Long texts are kept once, and pointed at."""
    if isinstance(value, dict):
        return {key: _resolved(held, attachments) for key, held in value.items()}
    if isinstance(value, list):
        return [_resolved(held, attachments) for held in value]
    if isinstance(value, str) and value.startswith(_ATTACHED):
        return attachments.get(value.removeprefix(_ATTACHED), value)
    return value


def _trial(sample: Json, spec: Json) -> LoggedTrial:
    events = items(sample, "events") or items(sample, "transcript.events")
    asked = [event for event in events if text(event, "event") == "model"]
    final = mapping(sample, "store")
    steps = store_steps(events, final, [text(m, "tool_call_id") for m in items(sample, "messages")])
    transcript = _transcript(sample, events, steps)
    limit, broke = text(sample, "limit.type"), get(sample, "error", dict)
    verdict, why = _verdict(mapping(sample, "scores"))
    return LoggedTrial(
        identifier(sample, "id"),
        transcript.events,
        repeat=get(sample, "epoch", int),
        end="error" if broke else _LIMITS.get(limit, "max_steps") if limit else "done",
        source_verdict="error" if broke else verdict,
        failure=text(broke, "message") or why,
        model=text(spec, "model"),
        suite=text(spec, "task"),
        system=transcript.system,
        tools=tool_specs(items(asked[0], "tools")) if asked else (),
        initial=steps.initial if steps else None,
        final=final if final or steps else None,
        stepwise=steps is not None,
        started=get(sample, "started_at", str),
        seconds=get(sample, "total_time", float),
    )


def _transcript(sample: Json, events: list[Json], steps: StoreSteps | None) -> Transcript:
    outputs = {
        text(choice, "message.id"): event["output"]
        for event in events
        for choice in (items(event, "output.choices") if event.get("event") == "model" else ())
    }
    seconds = {text(e, "id"): get(e, "working_time", float) for e in events if e.get("event") == "tool"}
    transcript = Transcript()
    for message in items(sample, "messages"):
        role, content = need(message, "role", str), message.get("content")
        if role == "assistant":
            _add_reply(transcript, message, outputs.get(text(message, "id") or "-", {}))
        elif role == "tool":
            call, error = text(message, "tool_call_id"), get(message, "error.message", str)
            patch = steps.patches[call].pop(0) if steps and steps.patches.get(call) else None
            transcript.result(call, plain_text(content), error, patch, seconds.get(call))
        else:
            (transcript.instruct if role == "system" else transcript.user)(plain_text(content))
    return transcript


def _add_reply(transcript: Transcript, message: Json, output: Json) -> None:
    content = message.get("content")
    thoughts = (
        [part for part in content if part.get("type") == "reasoning"] if isinstance(content, list) else []
    )
    said = [part for part in content if part not in thoughts] if thoughts and content else content
    calls = [
        tool_call(text(call, "id"), need(call, "function", str), call.get("arguments"))
        for call in items(message, "tool_calls")
    ]
    reasoning = "\n".join(text(part, "summary" if part.get("redacted") else "reasoning") for part in thoughts)
    usage = _usage(mapping(output, "usage"))
    transcript.assistant(plain_text(said), calls, reasoning, usage, get(output, "time", float))


def _usage(usage: Json) -> Usage | None:
    names = (
        "input_tokens",
        "output_tokens",
        "input_tokens_cache_read",
        "input_tokens_cache_write",
        "reasoning_tokens",
    )
    fresh, output, read, written, reasoning = (get(usage, name, int) or 0 for name in names)
    cost = get(usage, "total_cost", float)
    return Usage(fresh + read + written, output, read, written, reasoning, cost) if usage else None


def _verdict(scores: dict[str, Json]) -> tuple[LoggedVerdict | None, str]:
    """A pass needs full marks from every scorer. A scale other than 0 to 1 gives no verdict."""
    values = [score.get("value") for score in scores.values()]
    marks = [
        _mark(part) for value in values for part in (value.values() if isinstance(value, dict) else [value])
    ]
    why = "; ".join(
        f"{name} gave {to_text(score.get('value'))}"
        + (f" ({why})" if (why := text(score, "explanation")) else "")
        for name, score in scores.items()
    )
    if not marks or not all(mark is not None and 0 <= mark <= 1 for mark in marks):
        return None, why
    return "pass" if all(mark == 1 for mark in marks) else "fail", why


def _mark(value: Json) -> float | None:
    with suppress(TypeError, ValueError):
        return _WORDS[word] if (word := str(value).lower()) in _WORDS else float(value)
    return None


FORMAT = Format("inspect", _recognises, _read)
