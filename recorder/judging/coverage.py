"""Decides whether enough was seen for a pass: of one trial, and then of its whole run.

Whatever sees less than it should reports a `BlindSpot`, and nothing but this module turns one into an
`error`. A blind spot stands in the way of every check unless it says that it hides less.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from recorder.records.checks import CallRule, Checks
from recorder.records.coverage import BlindSpot, arguments_of
from recorder.records.events import Called
from recorder.records.runs import RunRecord, TrialRecord, TrialSummary
from recorder.records.verdicts import Discrepancy, Judgement

NO_CALLS_SEEN = BlindSpot(
    "the agent runs its own tools, no model traffic passed the relay, and no call was reported",
    "have it take its model's address from OPENAI_BASE_URL or the like and turn off any cache of "
    "replies, or put @traced on its tools",
    hides="calls",
)
_NO_SAMPLE = "the agent used no model, while it did in another repeat of the same task"
_CACHED = BlindSpot(
    _NO_SAMPLE,
    "turn off the cache of replies in its framework, and record a new run",
    check="the agent's model",
)
_MOST_NAMED = 5


def really_seen(
    found: Sequence[Discrepancy], spots: Sequence[BlindSpot], checks: Checks
) -> list[Discrepancy]:
    """The discrepancies that no blind spot could have caused."""
    return [each for each in found if not any(_may_explain(spot, each, checks) for spot in spots)]


def in_the_way(spots: Sequence[BlindSpot], checks: Checks) -> list[BlindSpot]:
    """The blind spots that hide something which these checks need, each naming those checks."""
    blocking = []
    for spot in dict.fromkeys(spots):
        rules = [f"rule {rule.id}" for rule in checks.rules if _bears_on(spot, rule)]
        if spot.hides == "result" or (spot.hides == "calls" and not rules):
            continue
        names = [spot.check] if spot.check else rules if spot.hides == "calls" else [*_named(checks), *rules]
        listed = ", ".join(names[:_MOST_NAMED]) + (" and more" if names[_MOST_NAMED:] else "")
        blocking.append(replace(spot, check=listed))
    return blocking


def _named(checks: Checks) -> list[str]:
    """The suite's keys for the checks of a task, other than `rules`."""
    used = {
        "expect": any(outcome.expect is not None for outcome in checks.outcomes),
        "reference": any(
            each.expect is None and each.reference_patch is not None for each in checks.outcomes
        ),
        "forbid": checks.forbid,
        "always": checks.always,
        "says": any(outcome.says for outcome in checks.outcomes),
        "checks": checks.functions,
        "rubric": checks.rubric,
    }
    return [name for name, is_used in used.items() if is_used]


def _bears_on(spot: BlindSpot, rule: CallRule) -> bool:
    if spot.argument:
        return any(spot.tool in tools and spot.argument in names for tools, names in rule.named_arguments())
    return not spot.tool or spot.tool in (*rule.tools, *rule.earlier_tools)


def _may_explain(spot: BlindSpot, found: Discrepancy, checks: Checks) -> bool:
    too_few_calls = found.kind == "rule" and found.path is None and found.step is None
    match spot.hides:
        case "changes":
            return found.kind == "missing"
        case "calls" if spot.tool:
            rule = next(
                (rule for rule in checks.rules if rule.id == found.rule and _bears_on(spot, rule)), None
            )
            return rule is not None and bool(
                too_few_calls or spot.argument or spot.tool in rule.earlier_tools
            )
        case "calls":
            return too_few_calls and spot.check in ("", f"rule {found.rule}")
        case "ending":
            return too_few_calls or found.kind not in ("forbidden", "rule")
        case "anything" | "result":
            return False


class RunCoverage:
    """What a run's trials show together. `add` them all, and then ask how each is `weighed`."""

    def __init__(self, run: RunRecord) -> None:
        self._is_whole_suite = not (run.settings.get("tasks") or run.settings.get("tags"))
        self._has_repeats = run.repeats > 1
        self._knows_tools = False
        self._arguments: defaultdict[str, set[str]] = defaultdict(set)
        """The arguments of each tool that was offered or used."""
        self._traced: set[str] = set()
        self._used_a_model: defaultdict[str, set[int]] = defaultdict(set)
        """The repeats of each task that did."""
        self._used_none: dict[str, tuple[str, int]] = {}
        """The task and repeat of each trial that did not, by its id."""

    def add(self, trial: TrialRecord) -> None:
        summary, use = trial.summary, trial.judgement.model_use
        offered = [
            *((tool.name, arguments_of(tool)) for tool in trial.task.tools),
            *(use.tools.items() if use else ()),
        ]
        self._knows_tools |= bool(offered)
        for tool, names in offered:
            self._arguments[tool].update(names)
        for event in trial.events:
            if isinstance(event, Called):
                self._arguments[event.tool].update(event.args if isinstance(event.args, dict) else ())
        self._traced.update(use.traced if use else ())
        if use and self._has_repeats and use.requests:
            self._used_a_model[summary.task].add(summary.repeat)
        elif use and self._has_repeats and summary.newest:
            self._used_none[summary.id] = summary.task, summary.repeat

    def has_seen(self, rules: Iterable[CallRule]) -> bool:
        """Whether every tool and argument that these rules name was offered or used."""
        return not any(True for rule in rules for _ in self._unknown_names(rule))

    def blind_spots(self, trial: TrialSummary, rules: Iterable[CallRule]) -> list[BlindSpot]:
        """What the run shows to be missing from a trial that has these rules."""
        is_sure = self._is_whole_suite and self._knows_tools
        unknown = [spot for rule in rules for spot in self._unknown_names(rule)] if is_sure else []
        return [*unknown, _CACHED] if self._is_cached(trial.id) else unknown

    def weighed(self, trial: TrialSummary, judgement: Judgement, rules: Iterable[CallRule]) -> Judgement:
        """A judgement in the light of the whole run. One of an earlier release stays as it is."""
        if judgement.tested is None or not (judgement.verdict == "pass" or judgement.unseen_in_run):
            return judgement
        spots = self.blind_spots(trial, rules)
        return replace(
            judgement, verdict="error" if spots else "pass", unseen=spots, unseen_in_run=bool(spots)
        )

    def warnings(self, rules: Iterable[CallRule]) -> list[str]:
        """A sentence for each name in these rules that the run never shows, and one for cached repeats."""
        found = [
            f"The {spot.check} may be mistyped: {spot.cause}."
            for rule in rules
            for spot in self._unknown_names(rule)
        ]
        if any(map(self._is_cached, self._used_none)):
            found.append(f"Some repeats cannot pass, since {_NO_SAMPLE}; {_CACHED.remedy}.")
        return list(dict.fromkeys(found))

    def _is_cached(self, trial: str) -> bool:
        if trial not in self._used_none:
            return False
        task, repeat = self._used_none[trial]
        return bool(self._used_a_model[task] - {repeat})

    def _unknown_names(self, rule: CallRule) -> Iterator[BlindSpot]:
        def unknown(what: str, name: str, known: Iterable[str]) -> BlindSpot:
            nearest = nearest_name(name, known)
            hint = f" (did you mean {nearest!r}?)" if nearest else ""
            remedy = "correct the rule or give it `optional: true`, and then `regrade` the run"
            cause = f"it names {what}, which no trial was offered or used"
            return BlindSpot(cause + hint, remedy, check=f"rule {rule.id}")

        if rule.optional:
            return
        known = self._arguments.keys() | self._traced
        for tool in dict.fromkeys([*rule.tools, *rule.earlier_tools]):
            if tool not in known:
                yield unknown(f"the tool {tool!r}", tool, known)
        for tools, names in rule.named_arguments():
            if all(tool in self._arguments for tool in tools):
                seen = {name for tool in tools for name in self._arguments[tool]}
                for name in (name for name in dict.fromkeys(names) if name not in seen):
                    yield unknown(f"the argument {name!r} of {' or '.join(tools)}", name, seen)


def nearest_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that is most like this one, however far. A prefix, as MCP clients add, counts little."""

    def likeness(other: str) -> tuple[float, str]:
        spellings = other.lower(), other.lower().rpartition("__")[2]
        return max(SequenceMatcher(None, name.lower(), each[:200]).ratio() for each in spellings), other

    return max(known, key=likeness, default=None)
