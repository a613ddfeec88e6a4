"""Results of Microsoft's ThinkingBox: JSONL, or YAML with one trial. They hold the last state at most."""

import re
from collections.abc import Iterator
from dataclasses import replace

from providers.protocol import ToolSpec
from recorder.environments.thinkingbox.benchmark import SERVERS
from recorder.environments.thinkingbox.effects import database, failure_in, hashes_agree, rules_for, state_in
from recorder.environments.thinkingbox.yaml11 import parse_yaml
from recorder.errors import BadInput
from recorder.events import Noted
from recorder.formats.fields import Malformed, get, items, mapping, need, text
from recorder.formats.logged import Format, LoggedTrial, LoggedVerdict
from recorder.formats.source import Source
from recorder.formats.thinkingbox_failures import assertion_in, differences_in, failed_test
from recorder.formats.thinkingbox_messages import transcript_of, usages_of
from recorder.judging.checks import Checks, Outcome
from recorder.judging.verdicts import End
from recorder.limits import SUITE_BYTES
from recorder.state.codec import Json
from recorder.textfiles import read_text

_YAML_KEY = re.compile(r"^(uid|messages|setup_config):", re.MULTILINE)
_SETTINGS = "_run_metadata"


def _recognises(source: Source) -> bool:
    keys = set(source.first or _YAML_KEY.findall(source.head))
    return {"uid", "messages"} <= keys or "setup_config" in keys


def _read(source: Source) -> Iterator[LoggedTrial]:
    model = _model(source)
    for record in source.records() if source.first else _yaml_records(source):
        yield _with_states(_trial(record, model), mapping(record, "test_context.effects"))


def _yaml_records(source: Source) -> list[Json]:
    if "uid" not in _YAML_KEY.findall(source.head):
        raise source.error(
            f"holds a run's settings; import its results, {source.stem.removesuffix(_SETTINGS)}.*"
        )
    record = parse_yaml(source.text(), source.file)
    # Half a YAML file is still YAML, and half a state would read as deleted records.
    if get(record, "is_system_error", bool) is None:
        raise source.error("is cut off: it ends before `is_system_error`")
    return [record]


def _model(source: Source) -> str:
    """The settings beside the results can hold credentials, so nothing else of them is kept or quoted."""
    file = source.file.with_name(f"{source.stem}{_SETTINGS}.yaml")
    if not file.is_file():
        return ""
    try:
        setup = mapping(parse_yaml(read_text(file, SUITE_BYTES), file), "setup_config")
        return text(setup, "orchestrator.agent_model.deployment") or text(setup, "agent_model.deployment")
    except (BadInput, Malformed):
        source.warn(f"the model's name could not be read from {file.name}")
        return ""


def _trial(record: Json, model: str) -> LoggedTrial:
    transcript, usages = (
        transcript_of(record, SERVERS.get(text(record, "metadata.scenario"))),
        usages_of(record),
    )
    verdict, failure = _verdict(record)
    ran_out = text(record, "finish_reason") == "agent_limit"
    end: End = "error" if verdict == "error" else "max_steps" if ran_out else "done"
    repetition = get(record, "metadata.repetition", int)
    return LoggedTrial(
        need(record, "uid", str),
        transcript.events,
        repeat=None if repetition is None else repetition + 1,
        end=end,
        source_verdict=verdict,
        failure=failure.partition("\n")[0],
        findings=(differences_in(failure) or [failed_test(failure)]) if verdict == "fail" else (),
        model=model,
        suite="thinkingbox",
        system=transcript.system,
        tools=[
            ToolSpec(need(tool, "name", str), text(tool, "description"), mapping(tool, "input_schema"))
            for tool in items(record, "tools")
        ],
        seconds=get(record, "metadata.execution_time", float),
        input_tokens=sum(usage.input_tokens for usage in usages) if usages else None,
        output_tokens=sum(usage.output_tokens for usage in usages) if usages else None,
    )


def _verdict(record: Json) -> tuple[LoggedVerdict | None, str]:
    """With the log's words for what went wrong."""
    if get(record, "is_system_error", bool):
        return "error", text(record, "metadata.error.message") or "ThinkingBox could not finish the trial"
    if not (result := mapping(record, "test_result")):
        return None, ""
    if get(result, "is_system_error", bool):
        cause = text(result, "tb").strip().rpartition("\n")[2]
        return "error", f"ThinkingBox's test crashed: {cause}"
    return ("pass", "") if need(result, "result", bool) else ("fail", assertion_in(result))


def _with_states(trial: LoggedTrial, effects: dict[str, Json]) -> LoggedTrial:
    reports = {server: report for server, report in effects.items() if not server.startswith("__reserved__")}
    if not any(reports.values()) or any(map(failure_in, reports.values())):
        return trial
    initial, final, golden = database(reports, "initial"), state_in(reports), database(reports, "golden")
    if database(reports, "result") is None:
        initial = golden = None
    report = next(iter(reports.values()))
    alike = report.get("result_db_hash") == report.get("golden_db_hash")
    if golden == initial and not alike and trial.source_verdict and "hash" not in trial.failure:
        golden = None  # a task without golden calls, whose test looks at something else
    trial = replace(trial, initial=initial, final=final, golden=golden)
    if (rules := rules_for(reports, has_golden=golden is not None)) is None:
        return trial
    trial = replace(trial, checks=Checks([Outcome()], rules.keys, rules.ignore, unordered=rules.unordered))
    if not hashes_agree(report, rules):
        doubt = "we cannot reproduce the logged hashes, so ThinkingBox may ignore fields that we compare"
        trial = replace(trial, events=[*trial.events, Noted("info", doubt)])
    if golden is None:
        return trial
    # The states show the differences better than the log's text does. They cannot show a failed rubric.
    unexplained = trial.source_verdict == "fail" and alike
    return replace(trial, findings=[failed_test(trial.failure)] if unexplained else ())


FORMAT = Format("thinkingbox", _recognises, _read)
