"""Checks each sentence of a diagnosis against its trial. It imports nothing of the code that it checks.

It reads the JSON of `show` and `why`, and knows the right calls from a trial that passed or the reference.
A sentence that is not thin must be true, and of a form that is listed here: any other counts as false.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

_NOTHING = "nothing"
_CALL = r"(?P<tool>\S+) (?P<args>\{.*?[}…])"
_SOLUTION = r"(?:the reference|repeat \d+)"


class Witness:
    """What one trial shows. Each check is given the line's step and the parts of its sentence."""

    def __init__(self, shown: Any, right_calls: Sequence[tuple[str, Any]], has_a_pass: bool = False) -> None:
        """`right_calls` are the tools and arguments of the calls that are known to pass the task."""
        self.steps, self.messages = shown["steps"], shown["messages"]
        self.found, self.end, self.right = shown["discrepancies"], shown["end"], right_calls
        self.has_a_pass, self._system = has_a_pass, shown["system"]
        self.notes = [(note["step"], note["text"]) for note in shown["notes"]]
        self.lacks_a_change = any(each["kind"] == "missing" for each in self.found)

    def false_statements(self, why: Any) -> list[str]:
        """The lines that are false, and the cause's kind if the trial does not bear that out."""
        false = [line["text"] for line in why["evidence"] if not self.holds(line)]
        return false if self._is_of_its_kind(why["cause"]) else [why["cause"]["kind"], *false]

    def holds(self, line: Any) -> bool:
        if (line["step"] is None) == (line["message"] is None) or (line["step"] or 0) > len(self.steps):
            return False
        if (line["message"] or 0) >= max(len(self.messages), 1):
            return False
        if line["quote"] and line["quote"] not in self.messages[line["message"]]["text"]:
            return False
        if never := re.search(r"(\S+) was never called(?: on (?:\S+/)?([^\s;]+))?", line["text"]):
            made = (step["args"] for step in self.steps if step["tool"] == never[1])
            if any(not never[2] or never[2] in map(str, _values(args)) for args in made):
                return False
        return line["thin"] or self._is_true(line["text"], line["step"])

    def _is_of_its_kind(self, cause: Any) -> bool:
        """The kind of a wrong argument says which of its values the agent had been shown."""
        said = re.search(r" passed \S+ (.*), where (?:.* passes (.*)|(.*) was wanted)$", cause["text"])
        if cause["thin"] or not said or "…" in said[0]:
            return True
        used, wanted = json.loads(said[1]), json.loads(said[2] or said[3])
        results = [step["error"] or step["result"] for step in self.steps[: cause["step"] - 1]]
        shown = " ".join(each if isinstance(each, str) else json.dumps(each) for each in results).lower()
        if cause["kind"] == "invented":
            return not occurs(used, f"{self._system.lower()} {shown}")
        return cause["kind"] != "never_looked" or not isinstance(wanted, str) or not occurs(wanted, shown)

    def _is_true(self, text: str, number: int | None) -> bool:
        step = self.steps[number - 1] if number else None
        for pattern, check in _OF_A_TRIAL.items():
            if parts := re.fullmatch(pattern, text, re.DOTALL):
                return bool(check(self, **parts.groupdict()))
        for pattern, check in _OF_A_STEP.items() if step else ():
            if parts := re.fullmatch(pattern, text, re.DOTALL):
                said = parts.groupdict()
                tool, args = said.pop("tool", None), said.pop("args", None)
                assert step
                is_this_call = tool in (None, step["tool"]) and (not args or _reads(args, step["args"]))
                return is_this_call and bool(check(self, step, **said))
        return False

    def passed_wrongly(self, step: Any, name: str, used: str, wanted: str) -> bool:
        ours = _named(step["args"], name)
        theirs = [v for tool, args in self.right if tool == step["tool"] for v in _named(args, name)]
        theirs += [each["expected"] for each in self.found if isinstance(each["expected"], dict)]
        is_right_call = (step["tool"], step["args"]) in self.right and self._count(step) <= self._allowed(
            step
        )
        return (
            used != wanted
            and not is_right_call
            and (used == _NOTHING or any(_reads(used, value) for value in ours))
            and (wanted == _NOTHING or any(_reads(wanted, value) for value in theirs))
        )

    def left_out(self, step: Any, name: str, wanted: str) -> bool:
        def count(args: Any) -> int:
            return sum(_reads(wanted, value) for value in _named(args, name))

        return any(tool == step["tool"] and count(args) > count(step["args"]) for tool, args in self.right)

    def also_passed(self, step: Any, name: str, used: str) -> bool:
        def count(args: Any) -> int:
            return sum(_reads(used, value) for value in _named(args, name))

        return any(tool == step["tool"] and count(args) < count(step["args"]) for tool, args in self.right)

    def repeated(self, step: Any, first: str) -> bool:
        earlier = self.steps[int(first) - 1]
        is_same = (earlier["tool"], earlier["args"]) == (step["tool"], step["args"])
        return is_same and 0 < int(first) < step["step"] and self._count(step) > self._allowed(step)

    def copied(self, step: Any, first: str) -> bool:
        is_earlier = int(first) < step["step"] and self.steps[int(first) - 1]["tool"] == step["tool"]
        return is_earlier and any(each["kind"] == "duplicate" for each in self._blamed_on(step))

    def made_twice(self, step: Any, effect: str) -> bool:
        collection = effect.split()[0].rpartition("/")[0]
        made = [each for each in step["changes"] if _overlap(each["path"], collection)]
        return len(made) > 1 and self._is_true(effect, None)

    def surplus(self, step: Any) -> bool:
        return self._count(step) > self._allowed(step) and bool(self._touching(step) or not self.found)

    def left_wrong(self, step: Any, path: str) -> bool:
        is_right = self._count(step) <= self._allowed(step)
        blamed = self._blamed_on(step) if is_right else self._touching(step)
        return any((each["kind"], each["path"]) == ("wrong", path) for each in blamed)

    def did_more(self, step: Any, path: str, effect: str) -> bool:
        changed = any(_overlap(change["path"], path) for change in step["changes"])
        is_right = not any(each["path"] == path for each in self.found)
        is_needed = any(tool == step["tool"] for tool, _ in self.right)
        return changed and is_right and is_needed and self._is_true(effect, None)

    def right_and_yet(self, step: Any, effect: str) -> bool:
        return bool(self._allowed(step) and self._blamed_on(step)) and self._is_true(effect, None)

    def seen(self, step: Any, value: str, number: str, route: str | None) -> bool:
        held = step["result"]
        if isinstance(held, str) and held.lstrip()[:1] in "{[":
            held = json.loads(held)
        for at, scalar in scalars(held):
            written = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in at).lstrip(".")
            is_key = route and written.startswith(f"{route}.") and route.endswith(value.strip('"'))
            if is_key or (written == (route or "") and value.strip('"') in _spellings(scalar)):
                return int(number) == step["step"]
        return False

    def refused(self, step: Any, error: str) -> bool:
        return step["error"] is not None and " ".join(step["error"].split()).startswith(error.rstrip("…"))

    def blocked(self, step: Any, other: str, number: str) -> bool:
        later = self.steps[int(number) - 1]
        is_refused = later["tool"] == other and later["error"] is not None and self._allowed(later)
        return bool(step["changes"] and is_refused) and later["step"] > step["step"]

    def went_through(self, step: Any, ours: str, key: str | None, theirs: str) -> bool:
        def fits(tool: str, args: Any) -> bool:
            return tool == step["tool"] and (not key or key in map(str, _values(args)))

        made = sum(fits(each["tool"], each["args"]) for each in self.steps if each["error"] is None)
        return made == _times(ours) < _times(theirs) <= sum(fits(*call) for call in self.right)

    def stood_in(self, step: Any) -> bool:
        return self.surplus(step) and self.lacks_a_change

    def other_tool(self, step: Any, other: str) -> bool:
        own = _values(step["args"])
        return self.surplus(step) and any(
            t == other and any(value in own for value in _values(args)) for t, args in self.right
        )

    def did_what_is_forbidden(self, step: Any) -> bool:
        return any(each["kind"] == "forbidden" for each in self._blamed_on(step))

    def second_try(self, step: Any, number: str) -> bool:
        first = self.steps[int(number) - 1]
        return step["error"] is None and first["error"] is not None and first["tool"] == step["tool"]

    def looped(self, step: Any, times: str, end: str) -> bool:
        sent = [(each["tool"], each["args"]) for each in self.steps]
        return self.end == end and int(times) == sent.count((step["tool"], step["args"]))

    def came_with_no_call(self, effect: str) -> bool:
        is_outside = any(each["outside"] and effect.startswith(each["path"]) for each in self.found)
        return is_outside and self._is_true(effect, None)

    def needs_fewer(self, tool: str) -> bool:
        return sum(each == tool for each, _ in self.right) < sum(step["tool"] == tool for step in self.steps)

    def is_right_call(self, tool: str | None, args: str) -> bool:
        return any(tool in (None, each) and _reads(args, passed) for each, passed in self.right)

    def differs(self, path: str, kind: str, actual: str | None = None, expected: str | None = None) -> bool:
        """Whether a discrepancy of this kind stands at a path, with these values."""
        return any(
            each["path"] == path
            and each["kind"] == kind
            and all(
                not said or _reads(said, each[side]) or (said == _NOTHING and side in each["absent"])
                for said, side in ((actual, "actual"), (expected, "expected"))
            )
            for each in self.found
        )

    def differs_inside(self, path: str, actual: str | None = None, expected: str | None = None) -> bool:
        return any(
            each["path"] == path
            and each["actual"] != each["expected"]
            and all(
                not said or any(_reads(said, value) for value in _values(each[side]))
                for said, side in ((actual, "actual"), (expected, "expected"))
            )
            for each in self.found
        )

    def _count(self, step: Any) -> int:
        """How often this very call went through, up to and including this step."""
        made = [each for each in self.steps[: step["step"]] if each["error"] is None or each["changes"]]
        return max(1, sum((each["tool"], each["args"]) == (step["tool"], step["args"]) for each in made))

    def _allowed(self, step: Any) -> int:
        return self.right.count((step["tool"], step["args"]))

    def _blamed_on(self, step: Any) -> list[Any]:
        return [each for each in self.found if step["step"] in each["steps"]]

    def _touching(self, step: Any) -> list[Any]:
        """The discrepancies in the collections and fields that a step changed."""
        touching = self._blamed_on(step)
        for each in (each for each in self.found if each["path"]):
            path = each["path"].rpartition("/")[0] if each["kind"] == "duplicate" else each["path"]
            touching += [each for change in step["changes"] if _overlap(path, change["path"])]
        return touching


_PATH, _TOOL, _NAME = r"(?P<path>/\S*)", r"(?P<tool>\S+)", r"(?P<name>\S+)"
_SIDES = r"(?P<actual>.*); expected (?P<expected>.*)"
_PASSED = rf"{_TOOL} passed {_NAME} (?P<used>.*), where"
_OF_A_TRIAL: dict[str, Callable[..., object]] = {
    r"(?P<effect>/.*), and that change came with no call": Witness.came_with_no_call,
    rf"{_PATH} became {_SIDES}": partial(Witness.differs, kind="wrong"),
    rf"{_PATH} stayed {_SIDES}": partial(Witness.differs, kind="missing"),
    rf"{_PATH} lacks the expected (?P<expected>.*)": partial(
        Witness.differs, kind="missing", actual=_NOTHING
    ),
    rf"{_PATH} holds \S+ {_SIDES}": Witness.differs_inside,
    rf"{_PATH} lacks \S+ (?P<expected>.*)": Witness.differs_inside,
    rf"{_PATH} has a surplus \S+ (?P<actual>.*)": Witness.differs_inside,
    rf"{_PATH} is a second copy of an expected record": partial(Witness.differs, kind="duplicate"),
    rf"{_PATH} was \w+, which is not expected": partial(Witness.differs, kind="unexpected"),
    rf"{_PATH} was \w+, which is forbidden": partial(Witness.differs, kind="forbidden"),
    r"rule (?P<rule>\S+?):? .*": lambda witness, rule: any(each["rule"] == rule for each in witness.found),
    r"the trial ended (?P<end>\w+)(?:: .*)?": lambda witness, end: witness.end == end,
    r"repeat \d+ passed": lambda witness: witness.has_a_pass,
    rf"repeat \d+ passed, with fewer writes by {_TOOL}": Witness.needs_fewer,
    rf"repeat \d+ passed, with {_CALL}": Witness.is_right_call,
    rf"{_SOLUTION} also passes (?P<args>.*)": partial(Witness.is_right_call, tool=None),
}
_OF_A_STEP: dict[str, Callable[..., object]] = {
    rf"{_PASSED} (?P<wanted>.*) was wanted": Witness.passed_wrongly,
    rf"{_PASSED} {_SOLUTION} passes (?P<wanted>.*)": Witness.passed_wrongly,
    rf"{_TOOL} left out {_NAME} (?P<wanted>.*?)(?:, which {_SOLUTION} passes)?": Witness.left_out,
    rf"{_TOOL} also passed {_NAME} (?P<used>.*), which was not wanted": Witness.also_passed,
    rf"{_TOOL} also passed {_NAME} (?P<used>.*), and {_SOLUTION} does not": Witness.also_passed,
    rf"{_CALL} repeated step (?P<first>\d+)": Witness.repeated,
    rf"{_CALL} made a second copy of the record from step (?P<first>\d+)": Witness.copied,
    r"this call had already taken effect.*": lambda _, step: step["changes"],
    rf"{_CALL} made the same side effect twice: (?P<effect>.*)": Witness.made_twice,
    r"the recorder noted “(?P<note>.*)”": lambda witness, step, note: (step["step"], note) in witness.notes,
    r"this call had already been made.*": lambda _, step: step["error"] is None,
    rf"the task does not call for {_CALL}": Witness.surplus,
    rf"{_CALL} is not among the calls of {_SOLUTION}": Witness.surplus,
    rf"{_CALL} made another change than the one that is missing": Witness.stood_in,
    rf"the agent called {_CALL}, where {_SOLUTION} calls (?P<other>\S+) on that record": Witness.other_tool,
    rf"{_CALL} made a forbidden change": Witness.did_what_is_forbidden,
    rf"{_CALL} left a wrong value at {_PATH}": Witness.left_wrong,
    rf"{_CALL} made the required change to {_PATH}, but (?P<effect>.*)": Witness.did_more,
    rf"{_CALL} is a required call, and yet (?P<effect>.*)": Witness.right_and_yet,
    r"(?P<value>.*) (?:had been seen|was there to be used,) in step (?P<number>\d+)'s result"
    r"(?: (?P<route>.+))?": Witness.seen,
    rf"{_TOOL} was refused: “(?P<error>.*)”(?:\. The task injected that fault)?": Witness.refused,
    rf"{_TOOL} did not make the required change": lambda witness, _: witness.lacks_a_change,
    rf"after {_CALL}, (?P<other>\S+) was refused at step (?P<number>\d+)": Witness.blocked,
    rf"step (?P<number>\d+) failed, and {_CALL} went through": Witness.second_try,
    rf"{_CALL} had been tried, and failed": lambda _, step: step["error"] is not None,
    rf"{_TOOL} went through (?P<ours>\w+(?: times)?)(?: on (?:\S+/)?(?P<key>\S+))?, "
    rf"and {_SOLUTION} calls it (?P<theirs>.*)": Witness.went_through,
    rf"the conversation ended with {_CALL}": lambda witness, step: step["step"] == len(witness.steps),
    rf"{_CALL} was sent (?P<times>\d+) times, and the trial ended (?P<end>\w+).*": Witness.looped,
}


def scalars(value: Any, route: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    if value and isinstance(value, dict | list):
        for name, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from scalars(member, (*route, name))
    else:
        yield route, value


def occurs(value: Any, text: str) -> bool:
    """Whether a value stands in a text, which is in lower case, and is not part of a longer word."""
    spellings = [each.lower() for each in _spellings(value) if each.lower() in text]
    return any(re.search(rf"(?<![a-z0-9]){re.escape(each)}(?![a-z0-9])", text) for each in spellings)


def _spellings(value: Any) -> set[str]:
    is_whole = isinstance(value, float) and value.is_integer()
    return {value if isinstance(value, str) else json.dumps(value), *([str(int(value))] if is_whole else [])}


def _values(value: Any) -> list[Any]:
    return [scalar for _, scalar in scalars(value)]


def _named(args: Any, name: str) -> list[Any]:
    """The values under an argument or a field of this name, at any depth."""
    return [scalar for route, scalar in scalars(args) if name in route]


def _reads(said: str, value: Any) -> bool:
    """Whether a sentence's words are this value as JSON, perhaps cut short."""
    text = json.dumps(value, ensure_ascii=False)
    if said.endswith("…"):
        return text.startswith(said[:-1])
    return said == text or said.strip('"') in _spellings(value) or (said.endswith(".0") and said[:-2] == text)


def _overlap(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


def _times(words: str) -> int:
    return {"once": 1, "twice": 2}.get(words) or int(words.split()[0])
