"""Decides whether enough of a trial was seen for its verdict."""

from collections.abc import Sequence

from recorder.records.checks import Checks
from recorder.records.coverage import BlindSpot
from recorder.records.verdicts import Discrepancy


def really_seen(found: Sequence[Discrepancy], spots: Sequence[BlindSpot]) -> list[Discrepancy]:
    """The discrepancies that no blind spot could have caused."""
    return [each for each in found if not any(_may_explain(spot, each) for spot in spots)]


def in_the_way(spots: Sequence[BlindSpot], checks: Checks) -> list[BlindSpot]:
    """The blind spots that hide something which these checks need."""
    return [spot for spot in spots if spot.hides != "result" and (spot.hides != "calls" or checks.rules)]


def _may_explain(spot: BlindSpot, found: Discrepancy) -> bool:
    too_few_calls = found.kind == "rule" and found.path is None and found.step is None
    match spot.hides:
        case "changes":
            return found.kind == "missing"
        case "calls":
            return too_few_calls
        case "ending":
            return too_few_calls or found.kind not in ("forbidden", "rule")
        case "anything" | "result":
            return False
