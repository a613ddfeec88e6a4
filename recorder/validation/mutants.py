"""Small wrong versions of a reference. One that has another effect and still passes is a hole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from recorder.records.checks import Checks
from recorder.state.codec import Json, to_text
from recorder.state.diff import changes
from recorder.state.history import History
from recorder.state.keys import Keys, key_text
from recorder.state.paths import Path, Patterns, overlap, parse_path
from recorder.suite.model import Move


@dataclass(frozen=True, slots=True)
class Mutant:
    kind: Literal["drop", "repeat", "redirect", "spill"]
    step: int
    """The reference's write that was tampered with."""
    index: int
    """Where that call stands among the reference's entries."""
    moves: list[Move]
    text: str


def mutants_of(reference: Sequence[Move], history: History, keys: Keys) -> Iterator[Mutant]:
    """`history` is the reference's own, which shows the calls that write."""
    calls = [index for index, move in enumerate(reference) if move.tool is not None]
    for step in history.writing_steps():
        index = calls[step - 1]
        before, move, after = reference[:index], reference[index], reference[index + 1 :]
        call = f"call {step} ({move.tool})"
        yield Mutant("drop", step, index, [*before, *after], f"leaving out {call}")
        yield Mutant("repeat", step, index, [*before, move, move, *after], f"making {call} twice")
        state, written = history.before(step), _written(history, step, keys)
        for name, value in move.args.items():
            for other in _neighbours(name, value, state, written, keys):
                stray = Move(tool=move.tool, args={**move.args, name: other})
                aim = f"{name} {to_text(other)}"
                yield Mutant(
                    "redirect", step, index, [*before, stray, *after], f"making {call} with {aim} instead"
                )
                yield Mutant(
                    "spill", step, index, [*before, move, stray, *after], f"making {call} with {aim} too"
                )


def has_effect(
    mutant: Mutant, reference: History, mutated: History, checks: Checks, varies: Sequence[str]
) -> bool:
    """False where the mutant is the reference in all but form, as with an idempotent call made twice."""
    keys = Keys(checks.keys)
    # A dropped write is looked for where it landed, and an added one where it lands.
    history = reference if mutant.kind == "drop" else mutated
    step = mutant.step + (mutant.kind in ("repeat", "spill"))
    if step > history.steps:
        return False
    written = _written(history, step, keys)
    # Ignored paths are noise, unless the reference's call changes nothing else: then `ignore` is a hole.
    ignored = Patterns(checks.ignore).covers
    if mutant.kind == "repeat" or not all(map(ignored, _written(reference, mutant.step, keys))):
        written = [path for path in written if not ignored(path)]
    differing = [
        parse_path(change.path)
        for change in changes(reference.final, mutated.final, keys)
        if change.op != "replace" or change.path not in varies
    ]
    return any(overlap(path, other) for path in written for other in differing)


def _written(history: History, step: int, keys: Keys) -> list[Path]:
    return [parse_path(change.path) for change in changes(history.before(step), history.at(step), keys)]


def _neighbours(name: str, value: Json, state: Json, written: list[Path], keys: Keys) -> list[Json]:
    """If an argument is the key of a record, the keys of the records on either side of it."""
    if type(value) not in (str, int):
        return []
    key = key_text([value])
    homes = [path[:depth] for path in written for depth in range(len(path)) if path[depth] == key]
    # A bare number is as likely a quantity, unless its name says otherwise.
    if not key.isdigit() or name.lower().endswith("id"):
        tables = sorted(state, key=lambda table: table.lower().rstrip("s") not in name.lower())
        homes += [(table,) for table in tables]
    for home in homes:
        records = keys.children(keys.get(state, home), home) or {}
        if isinstance(records.get(key), dict) and len(records) > 1:
            order = list(records)
            place = order.index(key)
            others = order[max(place - 1, 0) : place] + order[place + 1 : place + 2]
            return [int(other) if type(value) is int and other.isdecimal() else other for other in others]
    return []
