"""Times as states hold them, what each spelling stands for, and whether one falls within a trial."""

import re
from datetime import UTC, datetime, time, timedelta, tzinfo
from fractions import Fraction
from typing import NamedTuple
from zoneinfo import ZoneInfo

from recorder.errors import TrialFault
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
_JULIAN_DAYS, _JULIAN_EPOCH = (1_721_425, 5_373_485), 2_440_587.5
_MILLISECONDS_FROM = 10**11
_REPEATED_ZONE = re.compile(r"(?<=[-+]\d{4}) [A-Z]{3,5}$")  # Go writes `+0200 CEST`
# A month has 30 days and a year 12 such months, as when PostgreSQL compares intervals.
_SECONDS_IN = {"y": 360 * 86400, "mo": 30 * 86400, "w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}
_ISO_DURATION = re.compile(
    "P(?:(?P<y>N)Y)?(?:(?P<mo>N)M)?(?:(?P<w>N)W)?(?:(?P<d>N)D)?(?:T(?:(?P<h>N)H)?(?:(?P<m>N)M)?(?:(?P<s>N)S)?)?".replace(
        "N", r"-?\d+(?:\.\d+)?"
    )
)
_DURATION_PART = re.compile(
    r"(?P<sign>[-+]?)(?P<hours>\d+):(?P<minutes>\d\d)(?::(?P<seconds>\d\d(?:\.\d+)?))?"
    r"|(?P<count>[-+]?\d+(?:\.\d+)?) ?"
    r"(?P<unit>(?:year|month|mon|week|day|hour|minute|min|second|sec)s?|[ywdhms])\b"
)


class TimeSpan(NamedTuple):
    """When a trial began and ended."""

    started: datetime
    ended: datetime


def span_of(started: str | None, seconds: float | None) -> TimeSpan | None:
    """A trial's span, from its stored start and length. None where a log did not say."""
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


def moment_of(value: Json, default: tzinfo = UTC) -> datetime | None:
    """An ISO 8601 date, or date and time. One that names no zone is in the `default` one."""
    found = _MOMENT.fullmatch(value) if isinstance(value, str) else None
    if found is None:
        return None
    zone = found["zone"] or ""
    try:
        moment = datetime.fromisoformat(value.removesuffix(zone) + zone.strip().upper().replace("UTC", "Z"))
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=default)


def instant(value: Json) -> datetime | None:
    """What a value in a timestamp column stands for. SQLite may hold Unix time or a Julian day there."""
    if isinstance(value, str):
        moment = moment_of(_REPEATED_ZONE.sub("", value)) or datetime.fromisoformat(value)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if type(value) is float and _JULIAN_DAYS[0] < value < _JULIAN_DAYS[1]:
        return _EPOCH + timedelta(milliseconds=round((value - _JULIAN_EPOCH) * 86_400_000))
    if type(value) in (int, float):
        return _EPOCH + timedelta(milliseconds=value * (1000 if abs(value) < _MILLISECONDS_FROM else 1))
    return None


def clock_time(text: str) -> time:
    """A time of day, which is in UTC if it names no zone. Raises ValueError."""
    found = time.fromisoformat(text)
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def duration(text: str) -> Fraction | None:
    """The seconds in an interval, written as `P1DT2H` or as `1 day 02:00:00`."""
    if iso := _ISO_DURATION.fullmatch(text):
        parts = [Fraction(count) * _SECONDS_IN[unit] for unit, count in iso.groupdict().items() if count]
    elif _DURATION_PART.sub("", text.lower()).strip(" ,"):
        return None
    else:
        parts = list(map(_seconds_in, _DURATION_PART.finditer(text.lower())))
    return sum(parts, Fraction()) if parts else None


def _seconds_in(part: re.Match[str]) -> Fraction:
    if unit := part["unit"]:
        return Fraction(part["count"]) * _SECONDS_IN["mo" if unit.startswith("mo") else unit[0]]
    seconds = int(part["hours"]) * 3600 + int(part["minutes"]) * 60 + Fraction(part["seconds"] or 0)
    return -seconds if part["sign"] == "-" else seconds


def time_of_day(value: Json) -> time | None:
    try:
        return time.fromisoformat(value) if isinstance(value, str) and _TIME_OF_DAY.fullmatch(value) else None
    except ValueError:
        return None


def is_during(value: Json, span: TimeSpan, zone: str = "") -> bool:
    """Whether a time falls within a trial, at its own precision: `2026-01-05` does on all of that day.

    A number is Unix time. A time that names no zone may be in UTC, or in `zone`, that of its database.
    """
    if type(value) in (int, float):
        # The same moment in seconds, milliseconds, microseconds or nanoseconds. Only one can be near.
        start, end = ((moment - _EPOCH).total_seconds() for moment in span)
        unit = 10.0 ** -len(repr(value).partition(".")[2])
        return any(start * scale - unit < value <= end * scale for scale in (1, 1e3, 1e6, 1e9))
    moments = [moment_of(value)]
    if zone and moments[0]:  # a local time comes twice when the clocks go back
        local = moment_of(value, _zone_named(zone))
        moments += [local, local and local.replace(fold=1)]
    return any(each and each <= span.ended and span.started - each < _precision(value) for each in moments)


def _zone_named(name: str) -> tzinfo:
    try:
        return datetime.strptime(name, "%z").tzinfo or UTC if name[0] in "+-" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise TrialFault(
            f"$during needs the time zone {name}, which is unknown here; install tzdata"
        ) from None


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
