"""OpenTelemetry spans, from OTLP JSON or from the Python SDK's console exporter, in one shape."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from recorder.formats.fields import items, mapping, moment, need, text
from recorder.state.codec import Json, parse

_FAILED = (2, "STATUS_CODE_ERROR", "ERROR")


class Span(NamedTuple):
    start: float
    end: float
    trace: str
    attributes: dict[str, Json]
    error: str | None

    @property
    def seconds(self) -> float:
        return round(max(self.end - self.start, 0), 4)

    def structured(self, name: str) -> Json:
        """An SDK that has no nested attributes writes them as JSON text."""
        value = self.attributes.get(name)
        with suppress(ValueError):
            return parse(value) if isinstance(value, str) else value
        return value


def spans_in(record: Json) -> Iterator[Span]:
    if "context" in record:
        times = [
            datetime.fromisoformat(moment(need(record, n, str))).timestamp()
            for n in ("start_time", "end_time")
        ]
        yield _span(record, times, need(record, "context.trace_id", str))
    for resource in items(record, "resourceSpans"):
        for span in (span for scope in items(resource, "scopeSpans") for span in items(scope, "spans")):
            times = [int(span.get(name) or 0) / 1e9 for name in ("startTimeUnixNano", "endTimeUnixNano")]
            yield _span(span, times, need(span, "traceId", str))


def _span(span: Json, times: list[float], trace: str) -> Span:
    """The messages, and an exception's text, may be on the span's events."""
    attributes: dict[str, Json] = {}
    for holder in (*items(span, "events"), span):
        held = holder.get("attributes") or {}
        attributes |= _pairs(held) if isinstance(held, list) else held
    status, error = mapping(span, "status"), None
    if status.get("code", status.get("status_code")) in _FAILED:
        said = text(status, "message") or text(status, "description")
        error = said or str(attributes.get("exception.message") or attributes.get("error.type") or "error")
    kept = {name: value for name, value in attributes.items() if name.startswith("gen_ai.")}
    return Span(times[0], times[1], trace, kept, error)


def _pairs(listed: list[Json]) -> dict[str, Json]:
    return {need(pair, "key", str): _plain(mapping(pair, "value")) for pair in listed}


def _plain(value: dict[str, Json]) -> Json:
    kind, held = next(iter(value.items()), ("", None))
    if kind == "arrayValue":
        return [_plain(each) for each in items(held, "values")]
    if kind == "kvlistValue":
        return _pairs(items(held, "values"))
    return int(held or 0) if kind == "intValue" else held
