"""Judges a stored trial by `rules` alone, which need no state, and keeps all else that was found in it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from recorder.judging.judge import Judge, unscored_verdict
from recorder.judging.times import TimeSpan
from recorder.records.checks import CallRule, Checks
from recorder.records.runs import TrialRecord
from recorder.records.verdicts import Discrepancy, Judgement, Verdict
from recorder.suite.errors import did_you_mean


def judged_by_rules(trial: TrialRecord, checks: Checks, span: TimeSpan | None) -> Judgement:
    """What earlier rules found is replaced. Obeying the rules does not undo another failure."""
    old, end = trial.judgement, trial.summary.end
    if old.verdict == "error" or unscored_verdict(end, trial.events):
        return old
    kept = [found for found in old.discrepancies if not _is_about_calls(found)]
    judge = Judge(Checks([], checks.keys, checks.ignore, unordered=checks.unordered, rules=checks.rules))
    # A trial that had a verdict has its `unfinished` among those that are kept.
    new = judge.judge(trial.history, trial.events, end if old.verdict == "ungraded" else "done", kept, span)
    failed_in_log = old.failed_in_log or (old.verdict == "fail" and not old.discrepancies)
    failed = new.discrepancies or failed_in_log
    verdict: Verdict = "fail" if failed else "ungraded" if checks.draft else "pass"
    return replace(old, verdict=verdict, discrepancies=new.discrepancies, failed_in_log=failed_in_log)


def _is_about_calls(found: Discrepancy) -> bool:
    return found.kind == "rule" and found.path is None


class RuleCounts:
    """What each rule found in a run, and the names in rules that the run never shows."""

    def __init__(self) -> None:
        self._broken: Counter[str] = Counter()
        self._otherwise_passed: Counter[str] = Counter()
        self._rules: dict[str, CallRule] = {}
        self._arguments: defaultdict[str, set[str]] = defaultdict(set)
        """Of each tool that was offered or called."""

    def add(self, trial: TrialRecord, rules: Sequence[CallRule], judgement: Judgement) -> None:
        broken = {found.rule for found in judgement.discrepancies if found.rule is not None}
        self._broken.update(broken)
        if not judgement.failed_in_log and all(each.rule for each in judgement.discrepancies):
            self._otherwise_passed.update(broken)
        if not rules:
            return
        self._rules.update((rule.id, rule) for rule in rules)
        for tool in trial.task.tools:
            properties = tool.parameters.get("properties")
            self._arguments[tool.name].update(properties if isinstance(properties, dict) else ())
        for step in trial.steps:
            args = step.called.args
            self._arguments[step.called.tool].update(args if isinstance(args, dict) else ())

    def to_json(self) -> dict[str, dict[str, int]]:
        return {
            rule: {"broken": self._broken[rule], "otherwise_passed": self._otherwise_passed[rule]}
            for rule in dict.fromkeys([*self._rules, *self._broken])
        }

    def notes(self) -> Iterator[str]:
        for rule in self._rules.values():
            for tool in (tool for tool in (*rule.tools, *rule.earlier_tools) if tool not in self._arguments):
                hint = did_you_mean(tool, self._arguments) or "."
                yield f"The rule {rule.id} names {tool!r}, and no trial has such a tool{hint}"
            for tools, names in rule.named_arguments():
                seen = {name for tool in tools for name in self._arguments.get(tool, ())}
                for name in (name for name in names if seen and name not in seen):
                    hint = did_you_mean(name, seen) or "."
                    yield f"The rule {rule.id} names {name!r}, and no such call has that argument{hint}"
