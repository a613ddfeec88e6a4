"""Finds times in a text, and tells whether two of them differ only by when their trials ran."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from recorder.judging.times import TimeSpan

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTH = rf"(?:{'|'.join(name.title() for name in _MONTHS)})[a-z]{{0,6}}\.?"
_WEEKDAY = rf"(?:{'|'.join(name[:3] for name in _WEEKDAYS)})[a-z]{{0,6}},? "
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_CLOCK = r"(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d+))?)?(?: ?([AaPp])\.?[Mm]\b\.?)?(?:Z| ?([-+]\d\d):?(\d\d))?"
_ANY_CLOCK = re.sub(r"\((?!\?)", "(?:", _CLOCK)
_DATE = rf"\d{{4}}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{{4}}|(?:{_MONTH} {_DAY},?|{_DAY} {_MONTH}) \d{{4}}"
TIME = (
    rf"(?:{_WEEKDAY})?(?:(?:{_DATE})(?:(?:T| |, | at ){_ANY_CLOCK})?"
    rf"|{_MONTH} +\d\d? {_ANY_CLOCK}(?: [A-Z]{{3,4}})? \d{{4}})"
    rf"|{_ANY_CLOCK}|datetime\.date(?:time)?\(\d{{4}}(?:, \d+){{2,6}}"
)
"""ISO 8601, dates in figures or English words, mail headers, `ctime`, and Python's `repr`."""
_TIME, _CLOCK_PARTS = re.compile(TIME), re.compile(_CLOCK)
_UNIX_TIME = re.compile(r"[12]\d{9}(?:\.\d+|(?:\d{3}){0,3})")
_COMPACT = re.compile(r"(20\d\d)(\d\d)(\d\d)(?:[T_-]?(\d\d)(\d\d)(\d\d))?")
STAMP = re.compile(r"(?<!\d)(20\d{6}(?:[T_-]?\d{6})?|[12]\d{9}(?:\d{3}){0,3})(?!\d)")
"""A time in figures alone, as names and ids hold them. Its one group is all of it."""
_MINUTE, _DAY_SECONDS = 60, 86_400
_EVERY_ZONE = [timezone(timedelta(minutes=30 * half)) for half in range(-24, 29)]


class _ClockReading(NamedTuple):
    """What a clock showed, in seconds since 1970, and the smallest unit that the text gives of it."""

    seconds: float
    unit: float
    dated: bool = True


def is_time(text: str) -> bool:
    return bool(_TIME.fullmatch(text) or _UNIX_TIME.fullmatch(text)) or text in _WEEKDAYS


def are_trial_times(old: str, new: str, recorded: TimeSpan, present: TimeSpan) -> bool:
    """Whether each is a time within its own trial, in one and the same zone."""
    if old in _WEEKDAYS:
        days = (
            [_WEEKDAYS[span.started.astimezone(z).weekday()] for span in (recorded, present)]
            for z in _EVERY_ZONE
        )
        return [old, new] in days
    return any(
        _within(was, recorded, zone) and _within(now, present, zone)
        for was, now in _paired_readings(old, new)
        for zone in (None, *_EVERY_ZONE)
    )


def are_shifted_times(old: str, new: str, recorded: TimeSpan, present: TimeSpan) -> bool:
    """Whether they lie as far apart as the trials do, as two deadlines of "in 30 days" would."""
    for was, now in _paired_readings(old, new):
        for zone in (UTC, None) if was.dated else ():
            (first, last), (start, end) = (_shown(span, zone, was.unit) for span in (recorded, present))
            if start - last <= _floor(now.seconds, was.unit) - _floor(was.seconds, was.unit) <= end - first:
                return True
    return False


def _within(reading: _ClockReading, span: TimeSpan, zone: tzinfo | None) -> bool:
    start, end = _shown(span, zone, reading.unit)
    since = _floor(reading.seconds, reading.unit) - start
    return 0 <= (since if reading.dated else since % _DAY_SECONDS) <= end - start


def _shown(span: TimeSpan, zone: tzinfo | None, unit: float) -> list[float]:
    """What a clock in this zone, or else in the machine's, showed at each end of a trial."""
    return [_floor(moment.astimezone(zone).replace(tzinfo=UTC).timestamp(), unit) for moment in span]


def _floor(seconds: float, unit: float) -> float:
    return seconds // unit * unit


def _paired_readings(old: str, new: str) -> list[tuple[_ClockReading, _ClockReading]]:
    """`03/04/2026` can be read in two ways, and both texts must be read in the same one."""
    pairs = []
    for day_first in (True, False):
        with suppress(ValueError, OverflowError):
            was, now = _read(old, day_first), _read(new, day_first)
            if was.dated == now.dated and (was.unit == _DAY_SECONDS) == (now.unit == _DAY_SECONDS):
                unit = max(was.unit, now.unit)
                pairs.append((was._replace(unit=unit), now._replace(unit=unit)))
    return pairs


def _read(text: str, day_first: bool) -> _ClockReading:
    """Raises `ValueError` for a text that is no time. Fractions of a second are dropped."""
    if _UNIX_TIME.fullmatch(text):
        return _ClockReading(int(text[:10]), 1)
    compact = _COMPACT.fullmatch(text)
    if not (compact or _TIME.fullmatch(text)):
        raise ValueError(text)
    if compact or text.startswith("datetime."):
        year, month, day, *clock = map(
            int, filter(None, compact.groups()) if compact else re.findall(r"\d+", text)
        )
        seconds = sum(part * size for part, size in zip(clock, (3600, _MINUTE, 1), strict=False))
        return _ClockReading(
            datetime(year, month, day, tzinfo=UTC).timestamp() + seconds, 1 if clock else _DAY_SECONDS
        )
    seconds, unit = 0, _DAY_SECONDS
    if found := _CLOCK_PARTS.search(text):
        hour, minute, second, _, half, zone_hours, zone_minutes = found.groups("")
        hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
        ahead = int(zone_hours) * 60 + int(zone_hours[0] + zone_minutes) if zone_hours else 0
        seconds, unit = (
            (hours * 60 + int(minute) - ahead) * _MINUTE + int(second or 0),
            1 if second else _MINUTE,
        )
        text = f"{text[: found.start()]} {text[found.end() :]}"
    if not (numbers := [int(each) for each in re.findall(r"\d+", text)]):
        return _ClockReading(seconds, unit, dated=False)
    if named := re.search(_MONTH, text):
        (day, year), month = numbers, _MONTHS.index(named[0][:3].lower()) + 1
    elif numbers[0] > 31:
        year, month, day = numbers
    else:
        day, month, year = numbers if day_first else (numbers[1], numbers[0], numbers[2])
    return _ClockReading(datetime(year, month, day, tzinfo=UTC).timestamp() + seconds, unit)
