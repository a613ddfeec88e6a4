"""Gathers what a suite and a task require into the `Checks` that are stored with a run."""

from dataclasses import replace

from recorder.inputs.secrets import unmasked
from recorder.records.checks import CallRule, Checks, Invariant, Outcome
from recorder.state.codec import Json, digest, dumps
from recorder.suite.model import After, Alternative, Move, Rule, Suite, Task


def checks_of(suite: Suite, task: Task) -> Checks:
    """A task's checks, less the states that references leave. A task adds to its suite's checks."""
    # `env` counts only where it is given, so that a task without one keeps the digest of earlier releases.
    premise = [task.state, task.setup, task.user and task.user.turns, *([task.env] if task.env else [])]
    return Checks(
        outcomes=[_outcome(suite, task, each) for each in task.any_of or [Alternative(name="")]],
        keys=suite.keys | task.keys,
        ignore=[*suite.ignore, *task.ignore],
        forbid=[*suite.forbid, *task.forbid],
        unordered=list(suite.unordered),
        generated=[*suite.generated, *task.generated],
        functions=[*suite.checks, *task.checks],
        rubric=list(task.rubric),
        premise=digest(dumps(premise))[:12],
        always=[Invariant(*entry) for entry in (*suite.always.items(), *task.always.items())],
        rules=[call_rule(rule) for rule in (*suite.rules, *task.rules)],
        draft=task.draft,
        read_tools=[name for name, policy in suite.tools.items() if policy.effect == "read"],
    )


def watched_checks(suite: Suite) -> Checks:
    """What judges a conversation that `watch` records. With nothing to judge by, it is `ungraded`."""
    checks = checks_of(suite, Task(id=""))
    is_empty = not (checks.forbid or checks.always or checks.rules)
    return replace(checks, outcomes=[Outcome()], functions=[], premise=None, draft=is_empty, watched=True)


def call_rule(rule: Rule) -> CallRule:
    after = rule.after or After()
    return CallRule(
        id=rule.id,
        tools=listed(rule.call),
        args=rule.args,
        earlier_tools=listed(after.call),
        earlier_args=after.args,
        same=after.same if isinstance(after.same, dict) else {name: name for name in listed(after.same)},
        user=after.user,
        told=listed(after.told),
        at_most=rule.at_most,
        at_least=rule.at_least or 0,
        attempts=rule.attempts,
        optional=rule.optional,
    )


def listed(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def move_json(move: Move) -> dict[str, Json]:
    call = {} if move.tool is None else {"tool": move.tool, "args": move.args}
    return call if move.say is None else {**call, "say": move.say}


def _outcome(suite: Suite, task: Task, own: Alternative) -> Outcome:
    """One outcome, unmasked: what `accept` wrote from a stored state may hold the mask of a secret."""
    reference = task.reference if own.reference is None else own.reference
    stated = task.expect is not None or own.expect is not None
    return Outcome(
        own.name,
        unmasked({**(task.expect or {}), **(own.expect or {})}) if stated else None,
        [*suite.allow, *task.allow, *own.allow],
        unmasked([*task.says, *own.says]),
        None if reference is None else [move_json(move) for move in reference],
    )
