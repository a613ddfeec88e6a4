"""Reads spans as they are saved: OTLP JSON, Grafana Tempo, Jaeger, Phoenix and Python's console exporter."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from recorder.inputs.fields import first, get, items, mapping, moment, need, text
from recorder.state.codec import Json

_FAILED = (2, "STATUS_CODE_ERROR", "ERROR")
_RESOURCES = ("resourceSpans", "batches")


class RawSpan(NamedTuple):
    trace: str
    id: str
    parent: str
    name: str
    scope: str
    """The instrumentation that wrote it, where the file says so."""
    start: float
    end: float
    attributes: dict[str, Json]
    """With those of its events, where some libraries put the messages and an exception's text."""
    error: str | None
    """Empty if it failed without a message."""


def holds_spans(record: Json) -> bool:
    match record:
        case {"resourceSpans": _} | {"context": {"trace_id": _}} | {"data": [{"traceID": _}, *_]}:
            return True
        case {"trace": {"resourceSpans": _}} | {"traceID": _, "spans": _}:
            return True
        case {"batches": [dict(batch), *_]}:
            return bool(batch.keys() & {"resource", "scopeSpans", "instrumentationLibrarySpans"})
    return False


def spans_in(record: Json) -> Iterator[RawSpan]:
    record = mapping(record, "trace") or record
    if "context" in record:
        yield _printed(record)
    for resource in (resource for name in _RESOURCES for resource in items(record, name)):
        for scope in items(resource, "scopeSpans") or items(resource, "instrumentationLibrarySpans"):
            library = text(scope, "scope.name") or text(scope, "instrumentationLibrary.name")
            yield from (_otlp(span, library) for span in items(scope, "spans"))
    for trace in (record, *items(record, "data")):
        yield from map(_jaeger, items(trace, "spans"))


def _printed(span: Json) -> RawSpan:
    start, end = (
        datetime.fromisoformat(moment(need(span, n, str))).timestamp() for n in ("start_time", "end_time")
    )
    ids = need(span, "context.trace_id", str), text(span, "context.span_id"), text(span, "parent_id")
    kind = (
        {"openinference.span.kind": span["span_kind"]} if "span_kind" in span else {}
    )  # as Phoenix saves it
    status = mapping(span, "status") or {
        "code": span.get("status_code"),
        "message": span.get("status_message"),
    }
    return RawSpan(*ids, text(span, "name"), "", start, end, kind | _attributes(span), _error(status))


def _otlp(span: Json, scope: str) -> RawSpan:
    start, end = (int(span.get(name) or 0) / 1e9 for name in ("startTimeUnixNano", "endTimeUnixNano"))
    ids = need(span, "traceId", str), text(span, "spanId"), text(span, "parentSpanId")
    return RawSpan(
        *ids, text(span, "name"), scope, start, end, _attributes(span), _error(mapping(span, "status"))
    )


def _jaeger(span: Json) -> RawSpan:
    tags = [*(tag for log in items(span, "logs") for tag in items(log, "fields")), *items(span, "tags")]
    attributes = {need(tag, "key", str): tag.get("value") for tag in tags}
    parents = (
        text(each, "spanID") for each in items(span, "references") if each.get("refType") == "CHILD_OF"
    )
    ids = need(span, "traceID", str), text(span, "spanID"), next(parents, "")
    start, length = ((get(span, name, float) or 0) / 1e6 for name in ("startTime", "duration"))
    status = {
        "code": attributes.get("otel.status_code"),
        "message": attributes.get("otel.status_description"),
    }
    scope = str(first(attributes, "otel.scope.name", "otel.library.name") or "")
    return RawSpan(
        *ids, text(span, "operationName"), scope, start, start + length, attributes, _error(status)
    )


def _error(status: Json) -> str | None:
    failed = first(status, "code", "status_code") in _FAILED
    return text(status, "message") or text(status, "description") if failed else None


def _attributes(span: Json) -> dict[str, Json]:
    attributes: dict[str, Json] = {}
    for holder in (*items(span, "events"), span):
        held = holder.get("attributes") or {}
        attributes |= _pairs(held) if isinstance(held, list) else held
    return attributes


def _pairs(listed: list[Json]) -> dict[str, Json]:
    return {need(pair, "key", str): _plain(mapping(pair, "value")) for pair in listed}


def _plain(value: dict[str, Json]) -> Json:
    kind, held = next(iter(value.items()), ("", None))
    if kind == "arrayValue":
        return [_plain(each) for each in items(held, "values")]
    if kind == "kvlistValue":
        return _pairs(items(held, "values"))
    return int(held or 0) if kind == "intValue" else held
