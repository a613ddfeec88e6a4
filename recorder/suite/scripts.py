"""Reads the script of a scripted agent."""

from pathlib import Path

from recorder.state.codec import Json
from recorder.suite.consistency import move_mistakes
from recorder.suite.errors import name_of, read_section, shown
from recorder.suite.expectations import Place
from recorder.suite.loading import numbers_as_typed
from recorder.suite.model import Move, Section
from recorder.suite.yaml_reader import Document, read_yaml


class _Varying(Section):
    repeats: list[list[Json]]


def load_script(file: Path) -> dict[str, list[list[Move]]]:
    """For each task id, one list of moves or more. Repeats take them in turn."""
    document = read_yaml(file)
    if not isinstance(document.value, dict):
        cause = f"a script maps each task id to a list of entries, and this is {shown(document.value)}"
        raise document.error((), cause)
    numbers_as_typed(document, ("*", "*", "say"))
    numbers_as_typed(document, ("*", "repeats", "*", "*", "say"))
    return {task: _variants(document, task, script) for task, script in document.value.items()}


def _variants(document: Document, task: str, script: Json) -> list[list[Move]]:
    if isinstance(script, list):
        return [_moves(document, script, (task,))]
    if not isinstance(script, dict) or {"tool", "say"} & script.keys():
        cause = f"{name_of([task])} must be a list of {{tool, args}} and {{say}} entries, not {shown(script)}"
        raise document.error((task,), cause)
    variants = read_section(_Varying, script, document, (task,)).repeats
    if not variants:
        raise document.error((task, "repeats"), f"{task}.repeats is empty")
    return [_moves(document, entries, (task, "repeats", index)) for index, entries in enumerate(variants)]


def _moves(document: Document, entries: list[Json], at: Place) -> list[Move]:
    moves = [read_section(Move, entry, document, (*at, index)) for index, entry in enumerate(entries)]
    for place, cause in move_mistakes(moves, at):
        raise document.error(place, cause)
    return moves
