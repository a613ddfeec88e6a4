"""Reads a suite file. Whatever is wrong with it is a `BadInput` with its line."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from pydantic import Field, create_model

from recorder.environments import registry
from recorder.errors import BadInput
from recorder.inputs.text_files import read_text
from recorder.limits import SUITE_BYTES
from recorder.state.codec import Json
from recorder.suite.consistency import repeats, suite_mistakes, task_mistakes
from recorder.suite.errors import did_you_mean, read_section, shown
from recorder.suite.expectations import Place
from recorder.suite.model import Section, Suite, Task
from recorder.suite.templates import tasks_from_rows
from recorder.suite.yaml_reader import Document, read_yaml

_fields: dict[str, Any] = {
    **{name: (field.annotation, field) for name, field in Suite.model_fields.items() if name != "file"},
    "name": (str | None, Field(default=None, description="Defaults to the name of the file or its folder.")),
    "environment": (
        dict[str, Any],
        Field(default={}, description=Suite.model_fields["environment"].description),
    ),
    "system_file": (str | None, Field(default=None, description="A file that holds the system prompt.")),
}
SuiteFile = create_model("SuiteFile", __base__=Section, **_fields)
"""A suite as it is written."""

Needs: TypeAlias = Literal["tasks", "environment", "rules"]
"""The least that a command can work with: `run` needs tasks, `watch` an environment, and `regrade` rules."""

_BESIDE_RULES_ALONE = ("name", "description", "rules", "tools", "tasks")
_RULE_TEXTS = (("rules", "*", "id"), ("rules", "*", "after", "user"))
_CONDITION_TEXTS = (("says", "*"), ("reference", "*", "say"))
_TEXTS = (
    ("name",),
    *_RULE_TEXTS,
    *(("tasks", "*", *place) for place in (("id",), ("tags", "*"), ("user", "turns", "*"), ("env", "*"))),
    *(("tasks", "*", *place) for place in (*_CONDITION_TEXTS, *_RULE_TEXTS)),
    *(("tasks", "*", "any_of", "*", *place) for place in (("name",), *_CONDITION_TEXTS)),
)
"""The places where a number can only be meant as text."""
_CHOICES = (
    ("tools", "*", "effect"),
    ("tools", "*", "on_unknown"),
    ("tasks", "*", "faults", "*", "kind"),
    ("tasks", "*", "types", "*"),
)
"""The places where one of a few words stands, in any letter case."""


class _Written(NamedTuple):
    task: Task
    document: Document
    at: Place


def suite_file(given: Path) -> Path:
    """The file that a path means. A folder stands for the `suite.yaml` in it."""
    return given / "suite.yaml" if given.is_dir() else given


def load_suite(file: Path, needs: Needs = "tasks") -> Suite:
    return suite_from(read_yaml(suite_file(file)), needs)


def suite_from(document: Document, needs: Needs = "tasks") -> Suite:
    if not isinstance(document.value, dict):
        cause = f"a suite is a mapping with an environment and tasks, and this is {shown(document.value)}"
        raise document.error((), cause)
    for pattern in _TEXTS:
        numbers_as_typed(document, pattern)
    _lower_choices(document)
    entries = document.value.get("tasks")
    outline = {**document.value, "tasks": []} if isinstance(entries, list) else document.value
    written = {**vars(read_section(SuiteFile, outline, document))}
    tasks = _read_tasks(document)
    written["tasks"] = [each.task for each in tasks.values()]
    file = document.file.resolve()
    written["file"] = file
    if written["name"] is None:
        written["name"] = (file.stem == "suite" and file.parent.name) or file.stem
    if (system_file := written.pop("system_file")) is not None:
        written["system"] = _system_prompt(document, file.parent, system_file)
    suite = Suite.model_construct(**written)
    if "environment" in document.value:
        _check_environment(suite.environment, document)
        suite = registry.create_environment(suite).complete(suite)
    else:
        _check_rules_alone(suite, document, needs)
    _check_consistency(suite, document, tasks)
    if needs == "tasks" and not suite.tasks:
        raise document.error(("tasks",), "the suite has no tasks")
    return suite


def task_places(document: Document, suite: Suite) -> dict[str, Place]:
    """Where each task of a loaded suite is written. One that the environment supplied has no place."""
    entries = enumerate(document.value.get("tasks", ()))
    indexes = {entry["id"]: index for index, entry in entries if "from" not in entry}
    indexes |= {task.id: task.row.template for task in suite.tasks if task.row}
    return {task: ("tasks", index) for task, index in indexes.items()}


def numbers_as_typed(document: Document, pattern: tuple[str, ...]) -> None:
    """Turn the numbers at these places back into their text, so that the id `1.10` is not `1.1`."""
    for parent, place in _holders(document.value, pattern, ()):
        if type(parent[place[-1]]) in (int, float):
            parent[place[-1]] = document.source(place)


def _read_tasks(document: Document) -> dict[str, _Written]:
    tasks: dict[str, _Written] = {}
    for index, entry in enumerate(document.value.get("tasks", ())):
        at = ("tasks", index)
        is_template = isinstance(entry, dict) and ("from" in entry or "types" in entry)
        made = (
            tasks_from_rows(document, index)
            if is_template
            else [(read_section(Task, entry, document, at), document)]
        )
        for task, source in made:
            if first := tasks.get(task.id):
                row = first.task.row
                where = f"line {row.line} of {row.file.name}" if row else f"line {document.line(first.at)}"
                raise source.error((*at, "id"), f"the task id {task.id!r} is repeated; {where} has it too")
            tasks[task.id] = _Written(task, source, at)
    return tasks


def _lower_choices(document: Document) -> None:
    for pattern in _CHOICES:
        for parent, place in _holders(document.value, pattern, ()):
            if isinstance(word := parent[place[-1]], str):
                parent[place[-1]] = word.lower()
    for parent, _ in _holders(document.value, ("environment", "kind"), ()):
        if (kind := str(parent["kind"]).lower()) in registry.BUILT_IN:
            parent["kind"] = kind


def _holders(value: Json, pattern: tuple[str, ...], at: Place) -> Iterator[tuple[Json, Place]]:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            if pattern[0] not in ("*", key):
                continue
            if pattern[1:]:
                yield from _holders(value[key], pattern[1:], (*at, key))
            else:
                yield value, (*at, key)


def _system_prompt(document: Document, folder: Path, name: str) -> str:
    if "system" in document.value:
        raise document.error(("system_file",), "give system or system_file, not both")
    try:
        return read_text(folder / name, SUITE_BYTES)
    except (BadInput, ValueError) as error:
        raise document.error(("system_file",), f"system_file: {error}") from None


def _check_rules_alone(suite: Suite, document: Document, needs: Needs) -> None:
    cause = "the file needs the key 'environment'"
    if suite.tasks or not suite.rules:
        raise document.error((), cause)
    if needs != "rules":
        advice = "a suite of rules alone judges a stored run: trialscope regrade RUN --suite FILE"
        raise document.error((), f"{cause}; {advice}")
    for key in document.value:
        if key not in _BESIDE_RULES_ALONE:
            raise document.error((key,), f"{cause}, since without one only rules can judge, and not {key}")


def _check_environment(settings: dict[str, Json], document: Document) -> None:
    kind = settings.get("kind")
    if not isinstance(kind, str):
        cause = f"environment needs a kind, such as {', '.join(registry.BUILT_IN)}"
        raise document.error(("environment", "kind"), cause)
    try:
        config = registry.settings_class(kind)
    except BadInput as error:
        hint = did_you_mean(kind, registry.BUILT_IN)
        raise document.error(("environment", "kind"), error.cause + hint) from None
    keys = {key: value for key, value in settings.items() if key != "kind"}
    read_section(config, keys, document, ("environment",), strict=False)


def _check_consistency(suite: Suite, document: Document, written: dict[str, _Written]) -> None:
    for place, cause in suite_mistakes(suite):
        raise document.error(place, cause)
    for index, name in repeats(task.id for task in suite.tasks):
        raise document.error(("environment",), f"the id {name!r} of task {index + 1} is repeated")
    for task in suite.tasks:
        for place, cause in task_mistakes(task, suite):
            if own := written.get(task.id):
                raise own.document.error((*own.at, *place), f"task {task.id!r}: {cause}")
            raise document.error(("environment",), f"task {task.id!r}: {cause}")
