"""Finds the patterns, keys and tool names of a suite that name nothing in the real system."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.paths import format_path
from recorder.suite.errors import did_you_mean, no_such_tool
from recorder.suite.expectations import Place
from recorder.validation.findings import Level, SuiteProblems
from recorder.validation.patterns import Search, search

_PATTERN_KEYS = ("keys", "ignore", "allow", "forbid", "unordered", "generated")


@dataclass(slots=True)
class _Pattern:
    at: Place
    pointer: str
    found: bool = False
    miss: Search | None = None


class Typos:
    """For one task, or for the patterns of the whole suite, which need name something in only one task."""

    def __init__(self, findings: SuiteProblems, task: str | None) -> None:
        self._findings, self._task = findings, task
        self._written = findings.written(task)
        self._patterns = list(_patterns_in(self._written, ()))
        self._tools: set[str] = set()

    def look_at(self, states: Sequence[Json], keys: Keys, tools: Collection[str]) -> None:
        self._tools.update(tools)
        for pattern in self._patterns:
            if pattern.found:
                continue
            result = search(pattern.pointer, states, keys)
            pattern.found, pattern.miss = (
                bool(result.found),
                pattern.miss or (result if result.dead_end else None),
            )
            if pattern.at[0] == "keys":
                self._check_keys(pattern, result, keys)

    def report(self, level: Level = "error") -> None:
        for pattern in self._patterns:
            if not pattern.found and pattern.miss and (segment := pattern.miss.dead_end):
                # The key of a record that is yet to be made looks like a typo of an old one.
                hint = "" if any(map(str.isdigit, segment)) else did_you_mean(segment, pattern.miss.names)
                if "expect" not in pattern.at[-2:-1] or hint:
                    text = f"{pattern.pointer} names nothing in any state seen: there is no {segment!r}{hint}"
                    # `/**/updated_at` is often written in case such a field ever appears.
                    precaution = pattern.pointer.startswith("/**/") and not hint
                    self._findings.add(
                        "unknown_path", self._task, pattern.at, text, "warning" if precaution else level
                    )
        for at, name in self._tool_names() if self._tools else ():
            if name not in self._tools:
                self._findings.add("unknown_tool", self._task, at, no_such_tool(name, self._tools), level)

    def _tool_names(self) -> Iterator[tuple[Place, str]]:
        for name in self._written.get("tools", ()):
            yield ("tools", name), name
        for index, fault in enumerate(self._written.get("faults", ())):
            yield ("faults", index), fault["tool"]

    def _check_keys(self, pattern: _Pattern, result: Search, keys: Keys) -> None:
        for path, value in result.found:
            if isinstance(value, list) and keys.children(value, path) is None:
                text = f"{format_path(path)} cannot be matched by key: {keys.problems[format_path(path)]}"
                self._findings.add("bad_key", self._task, pattern.at, text)
                return


def _patterns_in(section: dict[str, Json], at: Place) -> Iterator[_Pattern]:
    for key in (*_PATTERN_KEYS, "expect"):
        pointers = section.get(key) or ()
        for index, pointer in enumerate(pointers):
            yield _Pattern((*at, key, pointer if isinstance(pointers, dict) else index), pointer)
    for index, outcome in enumerate(section.get("any_of", ())):
        yield from _patterns_in(outcome, (*at, "any_of", index))
