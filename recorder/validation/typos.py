"""Finds the patterns, keys, tools and arguments that a suite names and the real system lacks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from providers.protocol import ToolSpec
from recorder.judging.matchers import operands_of
from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.paths import format_path
from recorder.state.pattern_search import Search, search
from recorder.suite.checks import call_rule
from recorder.suite.errors import did_you_mean, no_such_tool
from recorder.suite.expectations import Place
from recorder.suite.model import Rule, Suite, Task
from recorder.validation.findings import Level, SuiteProblems

_PATTERN_KEYS = ("keys", "ignore", "allow", "forbid", "unordered", "generated", "always", "expect")
_OPEN_SCHEMA = {"anyOf", "oneOf", "allOf", "$ref", "patternProperties"}


@dataclass(slots=True)
class _Pattern:
    at: Place
    pointer: str
    found: bool = False
    miss: Search | None = None


class Typos:
    """For one task, or for the patterns of the whole suite, which need name something in only one task."""

    def __init__(self, findings: SuiteProblems, section: Suite | Task) -> None:
        self._findings, self._rules = findings, section.rules
        self._task = section.id if isinstance(section, Task) else None
        self._written = findings.written(section)
        self._patterns = list(_patterns_in(self._written, ()))
        self._tools: dict[str, ToolSpec] = {}

    def look_at(self, states: Sequence[Json], keys: Keys, tools: Mapping[str, ToolSpec]) -> None:
        """The first state is the initial one."""
        self._tools.update(tools)
        for pattern in self._patterns:
            if pattern.found:
                continue
            result = search(pattern.pointer, states[:1] if pattern.at[-1] == "$was" else states, keys)
            pattern.found = bool(result.found)
            pattern.miss = pattern.miss or (result if result.dead_end else None)
            if pattern.at[0] == "keys":
                self._check_keys(pattern, result, keys)

    def report(self, level: Level = "error") -> None:
        for pattern in self._patterns:
            if not pattern.found and pattern.miss and (segment := pattern.miss.dead_end):
                # The key of a record that is yet to be made looks like a typo of an old one.
                hint = "" if any(map(str.isdigit, segment)) else did_you_mean(segment, pattern.miss.names)
                if "expect" not in pattern.at[-2:-1] or hint:
                    where = "the initial state" if pattern.at[-1] == "$was" else "any state seen"
                    text = f"{pattern.pointer} names nothing in {where}: there is no {segment!r}{hint}"
                    # `/**/updated_at` is often written in case such a field ever appears.
                    precaution = pattern.pointer.startswith("/**/") and not hint
                    self._findings.add(
                        "unknown_path", self._task, pattern.at, text, "warning" if precaution else level
                    )
        if not self._tools:
            return
        for at, name in self._tool_names():
            if name not in self._tools:
                self._findings.add("unknown_tool", self._task, at, no_such_tool(name, self._tools), level)
        for index, rule in enumerate(self._rules):
            if not rule.optional:
                self._check_rule(rule, ("rules", index), level)

    def _tool_names(self) -> Iterator[tuple[Place, str]]:
        for name in self._written.get("tools", ()):
            yield ("tools", name), name
        for index, fault in enumerate(self._written.get("faults", ())):
            if "tool" in fault:
                yield ("faults", index), fault["tool"]

    def _check_rule(self, written: Rule, at: Place, level: Level) -> None:
        rule = call_rule(written)
        for name in (name for name in (*rule.tools, *rule.earlier_tools) if name not in self._tools):
            text = f"rule {rule.id}: {no_such_tool(name, self._tools)}"
            self._findings.add("unknown_tool", self._task, at, text, level)
        for tools, names in rule.named_arguments():
            declared = [_arguments_of(self._tools.get(tool)) for tool in tools]
            known = {name for each in declared for name in each or ()}
            for name in (name for name in names if None not in declared and name not in known):
                hint = did_you_mean(name, known)
                text = f"rule {rule.id}: {' or '.join(tools)} has no argument {name!r}{hint}"
                self._findings.add("unknown_argument", self._task, at, text, level)

    def _check_keys(self, pattern: _Pattern, result: Search, keys: Keys) -> None:
        for path, value in result.found:
            if isinstance(value, list) and keys.children(value, path) is None:
                text = f"{format_path(path)} cannot be matched by key: {keys.problems[format_path(path)]}"
                self._findings.add("bad_key", self._task, pattern.at, text)
                return


def _arguments_of(tool: ToolSpec | None) -> list[str] | None:
    """None where its schema does not list them all."""
    if tool is None or tool.parameters.get("additionalProperties") or _OPEN_SCHEMA & tool.parameters.keys():
        return None
    properties = tool.parameters.get("properties")
    return list(properties) if isinstance(properties, dict) else None


def _patterns_in(section: dict[str, Json], at: Place) -> Iterator[_Pattern]:
    for key in _PATTERN_KEYS:
        pointers = section.get(key) or ()
        for index, pointer in enumerate(pointers):
            yield _Pattern((*at, key, pointer if isinstance(pointers, dict) else index), pointer)
    for pointer in (section.get("settle") or {}).get("until") or ():
        yield _Pattern((*at, "settle", "until", pointer), pointer)
    for key in ("expect", "always", "rules"):
        members = section.get(key) or {}
        for name, member in members.items() if isinstance(members, dict) else enumerate(members):
            yield from (_Pattern((*at, key, name, "$was"), path) for path in operands_of("$was", member))
    for index, outcome in enumerate(section.get("any_of", ())):
        yield from _patterns_in(outcome, (*at, "any_of", index))
