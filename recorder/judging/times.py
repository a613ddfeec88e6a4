"""Times as states hold them, and whether one falls within a trial."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

from recorder.records.runs import TrialRecord
from recorder.state.codec import Json

_CLOCK = (
    r"(?P<hour>\d\d)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r"(?P<zone> ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?))?"
)
_MOMENT = re.compile(rf"\d{{4}}-\d\d-\d\d(?:[T ]{_CLOCK})?", re.ASCII | re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?", re.ASCII)
_UNITS = {"second": timedelta(seconds=1), "minute": timedelta(minutes=1), "hour": timedelta(hours=1)}
_TICK = timedelta(microseconds=1)
_ROUNDING = timedelta(milliseconds=1)  # a trial's length is stored to the millisecond
_EPOCH = datetime.fromtimestamp(0, UTC)


class TimeSpan(NamedTuple):
    """When a trial began and ended."""

    started: datetime
    ended: datetime


def span_of(started: str | None, seconds: float | None) -> TimeSpan | None:
    """From what is stored with a trial. None where a log did not say."""
    start = moment_of(started)
    if start is None or seconds is None:
        return None
    start = start.astimezone(UTC)
    return TimeSpan(start, start + timedelta(seconds=seconds) + _ROUNDING)


def stored_span(trial: TrialRecord) -> TimeSpan | None:
    """The one that a stored trial was judged by."""
    if trial.judgement.span:
        started, ended = map(moment_of, trial.judgement.span)
        return TimeSpan(started, ended) if started and ended else None
    return span_of(trial.summary.started, trial.summary.seconds)


def moment_of(value: Json) -> datetime | None:
    """An ISO 8601 date, or date and time. One with no zone is UTC."""
    found = _MOMENT.fullmatch(value) if isinstance(value, str) else None
    if found is None:
        return None
    zone = found["zone"] or ""
    try:
        moment = datetime.fromisoformat(value.removesuffix(zone) + zone.strip().upper().replace("UTC", "Z"))
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def time_of_day(value: Json) -> time | None:
    try:
        return time.fromisoformat(value) if isinstance(value, str) and _TIME_OF_DAY.fullmatch(value) else None
    except ValueError:
        return None


def is_during(value: Json, span: TimeSpan) -> bool:
    """At the value's own precision: `2026-01-05` is during any trial of that day. A number is Unix time."""
    if type(value) in (int, float):
        # The same moment in seconds, milliseconds, microseconds or nanoseconds. Only one can be near.
        start, end = ((moment - _EPOCH).total_seconds() for moment in span)
        unit = 10.0 ** -len(repr(value).partition(".")[2])
        return any(start * scale - unit < value <= end * scale for scale in (1, 1e3, 1e6, 1e9))
    moment = moment_of(value)
    return moment is not None and moment <= span.ended and span.started - moment < _precision(value)


def _precision(text: str) -> timedelta:
    found = _MOMENT.fullmatch(text)
    assert found is not None
    if found["fraction"]:
        # Some systems write whole seconds or milliseconds with zeros after them.
        digits = len(found["fraction"][:6])
        while digits and found["fraction"][:digits].endswith("000"):
            digits -= 3
        return _TICK * int(10 ** (6 - digits))
    return next((unit for name, unit in _UNITS.items() if found[name]), timedelta(days=1))
