"""Makes sense of what ThinkingBox's servers answer, live or in a log."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping

from recorder.environments.thinkingbox.benchmark import SERVERS, BenchmarkServer
from recorder.state.codec import Json, parse, to_text

_ERROR_TEXT = re.compile(r"Error\b|Input validation error|\d+ validation errors? for ")


def database(effects: Mapping[str, Json], which: str) -> Json | None:
    """The `initial`, `result` or `golden` tables, if the scenario is one server that keeps them."""
    return next(iter(effects.values())).get(f"{which}_db_state") if len(effects) == 1 else None


def state_in(effects: Mapping[str, Json]) -> Json:
    """Such a server's tables; otherwise all that each server reports, under its name."""
    tables = database(effects, "result")
    if tables is not None:
        return tables
    return {server: report.get("result_db_state", report) for server, report in effects.items()}


def rules_for(servers: Collection[str], *, has_golden: bool) -> BenchmarkServer | None:
    """How to compare a scenario's tables. None where its state is not known to be tables."""
    if len(servers) != 1:
        return None
    return SERVERS.get(next(iter(servers)), BenchmarkServer() if has_golden else None)


def failure_in(report: Json) -> str | None:
    """Why a server could not report its effects. The proxy passes that on as a success."""
    if not isinstance(report, dict):
        return "they are not a mapping"
    if report.get("status") == "error":
        return str(report.get("message") or report.get("error") or to_text(report))
    return None


def hashes_agree(report: Mapping[str, Json], rules: BenchmarkServer) -> bool:
    """Whether leaving out the fields that we ignore gives the hashes that the server computed."""
    return all(
        state_hash(report[f"{which}_db_state"], rules) == report[f"{which}_db_hash"]
        for which in ("result", "golden")
        if f"{which}_db_hash" in report and f"{which}_db_state" in report
    )


def state_hash(tables: Json, rules: BenchmarkServer) -> str | None:
    """The hash by which ThinkingBox judges a state. None for what is not tables of records."""
    stable = {}
    try:
        for table, records in tables.items():
            dropped = rules.unstable.get(table, "").split()
            kept = [{k: _sorted(v) for k, v in record.items() if k not in dropped} for record in records]
            stable[table] = sorted(kept, key=lambda record: str(record.get("id", "")))
    except (AttributeError, TypeError):
        return None
    return hashlib.sha256(json.dumps(stable, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def is_tool_error(text: str) -> bool:
    """The proxy drops MCP's error flag, so only the text tells."""
    try:
        reply = parse(text)
    except ValueError:
        return _ERROR_TEXT.match(text) is not None
    return isinstance(reply, dict) and (bool(reply.get("error")) or reply.get("status") == "error")


def _sorted(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _sorted(member) for key, member in value.items()}
    if isinstance(value, list):
        scalars = all(isinstance(item, str | int | float) for item in value)
        return sorted(value) if scalars else [_sorted(item) for item in value]
    return value
