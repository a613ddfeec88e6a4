"""What a suite must obey beyond the types of its keys."""

import re
from collections.abc import Iterable, Sequence

from recorder.judging.matchers import is_matcher
from recorder.limits import TASK_ID_CHARACTERS
from recorder.state.codec import Json
from recorder.suite.checks import listed
from recorder.suite.errors import did_you_mean
from recorder.suite.expectations import (
    ExpectationReader,
    Mistakes,
    Place,
    path_mistakes,
    regex_mistakes,
    says_mistakes,
    value_mistakes,
)
from recorder.suite.model import ChatService, Conditions, Move, Rule, Suite, Task

_OUR_VARIABLE = re.compile(
    r"REQUEST|TRIALSCOPE_(PROMPT|SYSTEM|MESSAGES|TRIAL)|TRIAL_(DIR|DB_\w+|(\w+_)?(PORT|URL))"
)


def suite_mistakes(suite: Suite) -> Mistakes:
    """The mistakes in a suite that lie outside its tasks."""
    if not suite.name.strip():
        yield ("name",), "the name is empty"
    yield from _shared_mistakes(suite)
    yield from _pattern_mistakes(suite, "unordered", "allow")
    for pointer, expected in ((suite.settle and suite.settle.until) or {}).items():
        yield from path_mistakes(pointer, ("settle", "until", pointer))
        yield from value_mistakes(expected, ("settle", "until", pointer), has_initial=True)
    if isinstance(suite.agent, ChatService):
        yield from _chat_mistakes(suite.agent, suite.environment.get("services") or {})
    elif suite.agent is not None and not suite.agent.strip():
        yield ("agent",), "the agent's command is empty"
    for index, pattern in enumerate(suite.replay.ignore):
        yield from regex_mistakes(pattern, ("replay", "ignore", index))


def repeats(names: Iterable[str]) -> Iterable[tuple[int, str]]:
    """Each name that came before, with its position."""
    seen = set()
    for index, name in enumerate(names):
        if name in seen:
            yield index, name
        seen.add(name)


def task_mistakes(task: Task, suite: Suite) -> Mistakes:
    """The mistakes in one task, each with a place that starts at the task."""
    if not task.id.strip():
        yield ("id",), "the id is empty"
    if len(task.id) > TASK_ID_CHARACTERS:
        yield ("id",), f"the id is longer than the limit of {TASK_ID_CHARACTERS} characters"
    yield from _shared_mistakes(task)
    yield from _condition_mistakes(task, ())
    for pointer in task.state:
        yield from path_mistakes(pointer, ("state", pointer), wildcards=False)
    yield from _user_mistakes(task)
    yield from _fault_mistakes(task, suite)
    yield from _variable_mistakes(task)
    for index, name in repeats(outcome.name for outcome in task.any_of):
        yield ("any_of", index, "name"), f"two outcomes are named {name!r}"

    for index, tag in enumerate(task.tags):
        if not tag.strip():
            yield ("tags", index), "a tag is empty"
    for index, rule in enumerate(task.rules):
        if any(rule.id == other.id for other in suite.rules):
            yield ("rules", index, "id"), f"the suite has a rule {rule.id!r} too"
    if task.draft and (_is_checked(task) or task.any_of):
        yield (
            ("draft",),
            "a draft has no expect, reference, says or any_of; take out `draft` to be judged by them",
        )

    shared = (each for section in (task, suite) for each in (section.checks, section.always, section.rules))
    checked = _is_checked(task) or any((task.draft, task.rubric, task.forbid, *shared))
    advice = (
        "give it expect, reference, says, rules or checks (`expect: {}` requires that nothing changes), "
        "or `draft: true` to run it ungraded"
    )
    if not task.any_of:
        yield from _expect_mistakes([((), task)])
        if not checked:
            yield (), f"it has no check; {advice}"
    for index, outcome in enumerate(task.any_of):
        yield from _condition_mistakes(outcome, ("any_of", index))
        yield from _expect_mistakes([((), task), (("any_of", index), outcome)])
        if not (checked or _is_checked(outcome)):
            yield ("any_of", index), f"the outcome {outcome.name!r} has no check; {advice}"


def move_mistakes(moves: Sequence[Move], at: Place) -> Mistakes:
    for index, move in enumerate(moves):
        if (move.tool is None) == (move.say is None):
            found = "neither" if move.tool is None else "both"
            yield (*at, index), f"an entry is either {{tool, args}} or {{say}}, and this one is {found}"
        elif move.say is not None and move.args:
            yield (*at, index, "args"), "args go with a tool, not with say"


def _chat_mistakes(chat: ChatService, services: dict[str, Json]) -> Mistakes:
    commands = [name for name, service in services.items() if "command" in service]
    if (chat.service is None) == (chat.url is None):
        yield ("agent",), f"an agent has either service or url; this has {'both' if chat.url else 'neither'}"
    elif chat.service is not None and chat.service not in commands:
        hint = did_you_mean(chat.service, commands)
        yield ("agent", "service"), f"no service with a command is called {chat.service!r}{hint}"
    for name, request in (("start", chat.start), ("send", chat.send)):
        for variable, pointer in request.keep.items() if request else ():
            yield from path_mistakes(pointer, ("agent", name, "keep", variable), wildcards=False)
    if chat.send.reply is not None:
        yield from path_mistakes(chat.send.reply, ("agent", "send", "reply"), wildcards=False)


def _is_checked(conditions: Conditions) -> bool:
    return conditions.expect is not None or conditions.reference is not None or bool(conditions.says)


def _shared_mistakes(section: Suite | Task) -> Mistakes:
    yield from _pattern_mistakes(section, "ignore", "forbid", "generated")
    for pointer, fields in section.keys.items():
        yield from path_mistakes(pointer, ("keys", pointer))
        if not fields or not all(fields):
            yield ("keys", pointer), f"the key of {pointer} names no field"
    for index, check in enumerate(section.checks):
        file, _, function = check.rpartition(":")
        if not file or not function.isidentifier():
            yield ("checks", index), f"write a check as FILE:FUNCTION, not {check!r}"
    for pointer, expected in section.always.items():
        yield from path_mistakes(pointer, ("always", pointer))
        yield from value_mistakes(expected, ("always", pointer), has_initial=True)
    for index, name in repeats(rule.id for rule in section.rules):
        yield ("rules", index, "id"), f"two rules have the id {name!r}"
    for index, rule in enumerate(section.rules):
        for place, cause in _rule_mistakes(rule):
            yield ("rules", index, *place), f"rule {rule.id!r}: {cause}"


def _rule_mistakes(rule: Rule) -> Mistakes:
    if not rule.id.strip():
        yield ("id",), "the id is empty"
    if not rule.call or not all(listed(rule.call)):
        yield ("call",), "call names no tool"
    yield from _argument_mistakes(rule.args, ("args",))
    if rule.after is None and rule.at_most is None and not rule.at_least:
        yield (), "it requires nothing; give it after, at_most or at_least"
    if rule.at_most is not None and rule.at_most < (rule.at_least or 0):
        yield ("at_most",), "at_most is less than at_least, so no trial can obey it"
    if (after := rule.after) is None:
        return
    if after.call is None and (after.same or after.args):
        yield ("after",), "same and args are about an earlier call, so after needs call"
    elif after.call is None and after.user is None and not after.told:
        yield ("after",), "after needs call or user, or told"
    elif after.call is not None and not (after.call and all(listed(after.call))):
        yield ("after", "call"), "call names no tool"
    yield from _argument_mistakes(after.args, ("after", "args"))
    yield from value_mistakes(after.user, ("after", "user"))
    if after.user is not None and not (
        after.user.strip() if isinstance(after.user, str) else is_matcher(after.user)
    ):
        yield ("after", "user"), "user takes a phrase, or a matcher such as {$regex: PATTERN}"


def _argument_mistakes(args: dict[str, Json], at: Place) -> Mistakes:
    if is_matcher(args):
        yield at, "args maps the name of each argument to its value or matcher"
    for name, expected in args.items():
        yield from value_mistakes(expected, (*at, name))


def _condition_mistakes(conditions: Conditions, at: Place) -> Mistakes:
    for place, cause in _pattern_mistakes(conditions, "allow"):
        yield (*at, *place), cause
    for index, entry in enumerate(conditions.says):
        yield from says_mistakes(entry, (*at, "says", index))
    yield from move_mistakes(conditions.reference or (), (*at, "reference"))


def _expect_mistakes(layers: list[tuple[Place, Conditions]]) -> Mistakes:
    """The mistakes in a task's `expect` and its outcomes', which lie over it and share its names."""
    merged = {
        pointer: ((*at, "expect", pointer), value)
        for at, conditions in layers
        for pointer, value in (conditions.expect or {}).items()
    }
    expectation = ExpectationReader()
    for pointer, (place, value) in merged.items():
        yield from path_mistakes(pointer, place, wildcards=False)
        yield from expectation.mistakes(value, place, is_whole=True)
    yield from expectation.unbound()


def _pattern_mistakes(section: Suite | Conditions, *keys: str) -> Mistakes:
    for key in keys:
        for index, pointer in enumerate(getattr(section, key)):
            yield from path_mistakes(pointer, (key, index))


def _user_mistakes(task: Task) -> Mistakes:
    user = task.user
    if user and (user.instructions is None) == (user.turns is None):
        found = "neither" if user.turns is None else "both"
        yield ("user",), f"a user has either instructions (simulated) or turns (scripted); this has {found}"
    if not task.prompt.strip() and not (user and user.instructions):
        yield ("prompt",), "it needs a prompt, or a simulated user to write one"


def _variable_mistakes(task: Task) -> Mistakes:
    for name in task.env:
        if not (name.isidentifier() and name.isascii()):
            yield ("env", name), f"{name!r} is not the name of a variable"
        elif _OUR_VARIABLE.fullmatch(name):
            yield ("env", name), f"{name} is one of the variables that trialscope sets; choose another name"


def _fault_mistakes(task: Task, suite: Suite) -> Mistakes:
    services = suite.environment.get("services", {}) if any(fault.service for fault in task.faults) else {}
    stand_ins = [name for name, service in services.items() if "command" not in service]
    for index, fault in enumerate(task.faults):
        if bool(fault.tool) == bool(fault.service):
            yield ("faults", index), "a fault names either a tool or a service"
        elif fault.service and fault.service not in stand_ins:
            cause = (
                f"there is no smtp or http service {fault.service!r}{did_you_mean(fault.service, stand_ins)}"
            )
            yield ("faults", index, "service"), cause
        if fault.kind == "delay" and not fault.seconds:
            yield ("faults", index), "a delay needs its seconds"
        elif fault.kind != "delay" and fault.seconds:
            yield ("faults", index, "seconds"), "only a delay takes seconds"
    for index, call in repeats(
        f"call {f.call} to {f.tool or f.service}" for f in task.faults if f.kind != "delay"
    ):
        position = [i for i, fault in enumerate(task.faults) if fault.kind != "delay"][index]
        yield ("faults", position), f"{call} has two faults"
