"""What a task's trials are judged by: its checks and its initial state."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from recorder.errors import TrialFault
from recorder.events import Said
from recorder.judging.checks import Checks, Outcome
from recorder.judging.judge import Judge
from recorder.records import TaskRecord
from recorder.running.live import LiveTrial
from recorder.running.observation import changed_paths, named
from recorder.state.codec import Json, digest, dumps
from recorder.state.patches import Patch, apply_patch, make_patch
from recorder.suite.model import Alternative, Move, Suite, Task


def checks_of(suite: Suite, task: Task) -> Checks:
    """All but the states that the references leave. An outcome adds to its task's own conditions."""
    outcomes = []
    for each in task.any_of or [Alternative(name="")]:
        reference = task.reference if each.reference is None else each.reference
        stated = task.expect is not None or each.expect is not None
        outcomes.append(
            Outcome(
                each.name,
                {**(task.expect or {}), **(each.expect or {})} if stated else None,
                [*suite.allow, *task.allow, *each.allow],
                [*task.says, *each.says],
                None if reference is None else [move_json(move) for move in reference],
            )
        )
    return Checks(
        outcomes,
        suite.keys | task.keys,
        [*suite.ignore, *task.ignore],
        [*suite.forbid, *task.forbid],
        list(suite.unordered),
        [*suite.generated, *task.generated],
        [*suite.checks, *task.checks],
        list(task.rubric),
        digest(dumps([task.state, task.setup, task.user and task.user.turns]))[:12],
    )


def move_json(move: Move) -> dict[str, Json]:
    call = {} if move.tool is None else {"tool": move.tool, "args": move.args}
    return call if move.say is None else {**call, "say": move.say}


def outline_of(suite: Suite, task: Task) -> TaskRecord:
    """What is known of a task before the environment has been opened."""
    instructions = (task.user and task.user.instructions) or ""
    return TaskRecord(
        task.id, task.prompt, suite.system_for(task), (), None, checks_of(suite, task), instructions
    )


def with_reference_patches(checks: Checks, patches: Sequence[Patch | None]) -> Checks:
    pairs = zip(checks.outcomes, patches, strict=True)
    return replace(checks, outcomes=[replace(outcome, reference_patch=patch) for outcome, patch in pairs])


async def play_moves(trial: LiveTrial, moves: Sequence[dict[str, Json]]) -> None:
    for move in moves:
        if move.get("say") is not None:
            trial.say(Said("assistant", move["say"]))
        if move.get("tool") is not None:
            await trial.call(move["tool"], move.get("args", {}))


@dataclass(slots=True)
class PreparedTask:
    record: TaskRecord
    judge: Judge = field(init=False)
    _last_seen: tuple[Json, Patch, Json] | None = None

    def __post_init__(self) -> None:
        self.judge = Judge(self.record.checks or Checks(), self.record.initial)

    def fresh_start(self, observed: Json) -> tuple[Patch, Json]:
        """How a trial's initial state differs from the task's, and a copy that shares the task's parts."""
        if self._last_seen is None or self._last_seen[0] is not observed:
            patch = make_patch(self.record.initial, observed)
            initial = apply_patch(self.record.initial, patch)
            if patch and (paths := changed_paths(self.record.initial, initial, self.judge.checks)):
                raise TrialFault(
                    f"the reset was not clean: {named(paths)} differs from the first initial state"
                )
            self._last_seen = observed, patch, initial
        return self._last_seen[1:]
