"""Imports logs and exports. All is read, checked and replayed first, and then stored in one transaction."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from recorder.errors import BadInput, NoStore
from recorder.formats.importers import (
    atif,
    chat,
    claude_code,
    codex,
    inspect,
    jsonl,
    spans,
    tau2_bench,
    tau_bench,
    thinkingbox,
)
from recorder.formats.importers.protocol import Format
from recorder.formats.ingest.collect import Collector
from recorder.formats.ingest.merge import merge_batches
from recorder.formats.ingest.replay import Replayer
from recorder.formats.ingest.staging import Batch, Imported
from recorder.formats.reading.source import Source
from recorder.repair.regrade import apply_regrade, preview_regrade
from recorder.runs.coverage import count_unseen, weigh_run
from recorder.store.database import Store
from recorder.store.runs import check_name
from recorder.store.tasks import get_task
from recorder.suite.loading import load_suite
from recorder.suite.model import Suite

__all__ = ["Imported", "import_files"]

_LONGEST_STEM = 150
FORMATS = [
    jsonl.FORMAT,
    tau_bench.FORMAT,
    thinkingbox.FORMAT,
    tau2_bench.FORMAT,
    inspect.FORMAT,
    spans.FORMAT,
    atif.FORMAT,
    claude_code.FORMAT,
    codex.FORMAT,
    chat.FORMAT,
]


def import_files(
    location: str | Path | None,
    files: Sequence[str | Path],
    name: str | None = None,
    suite: str | Path | None = None,
    on_trial: Callable[[], None] = lambda: None,
) -> list[Imported]:
    """Each file becomes a run, or with `name` all become one. Raises `BadInput` with the store untouched.

    With `suite`, the logged calls are replayed on its environment; call it outside any event loop then.
    A suite of rules alone judges the logs as they are.
    """
    if name is not None:
        check_name(name)
    with suppress(NoStore):
        Store(location).close()  # a file that is no store is refused before a long replay
    checks = load_suite(Path(suite), needs="rules") if suite else None
    if checks and checks.environment and not checks.tasks:
        raise BadInput("has no tasks, so no log can be replayed on it", suite)
    with ExitStack() as stack:
        with ExitStack() as replaying:
            replayer = replaying.enter_context(Replayer(checks)) if checks and checks.environment else None
            batches = _read(
                dict.fromkeys(map(Path, files)),
                name,
                replayer,
                bool(checks) and not replayer,
                stack,
                on_trial,
            )
        with Store(location, create=True) as store:
            merged = merge_batches(store, (batch for batch, _ in batches), named=bool(name))
            if checks and not checks.environment:
                merged = [_judged_by_rules(store, imported, checks) for imported in merged]
            elif checks:
                merged = [replace(each, notes=(*each.notes, *weigh_run(store, each.run))) for each in merged]
            if checks:
                merged = [replace(each, unseen=count_unseen(store, each.run)) for each in merged]
    return [
        replace(imported, notes=(*warnings, *imported.notes))
        for imported, (_, warnings) in zip(merged, batches, strict=True)
    ]


def _judged_by_rules(store: Store, imported: Imported, suite: Suite) -> Imported:
    """Rules need no state, so nothing is replayed: the run is regraded, unless it has these rules already."""
    run, regrade = imported.run, asyncio.run(preview_regrade(store, imported.run, suite))
    if all(get_task(store, run, task.id).checks == task.checks for task in regrade.tasks):
        return imported
    verdicts = (
        f"By the rules of {suite.file.name}, {regrade.after.passed:,} pass and {regrade.after.failed:,} fail."
    )
    updated = regrade.judged - min(imported.added, regrade.judged)
    return replace(
        imported,
        run=apply_regrade(store, regrade),
        updated=updated,
        notes=(*imported.notes, verdicts, *regrade.notes),
    )


def _read(
    files: dict[Path, None],
    name: str | None,
    replayer: Replayer | None,
    has_rules: bool,
    stack: ExitStack,
    on_trial: Callable[[], None],
) -> list[tuple[Batch, list[str]]]:
    exports: list[tuple[Batch, list[str]]] = []
    logs: dict[object, tuple[Collector, list[str]]] = {}
    empty: list[tuple[object, Source]] = []
    for source, known in _logs_in(files):
        with source.blamed():
            if known is jsonl.FORMAT and not replayer:
                for batch in jsonl.read_batches(source):
                    stack.callback(batch.close)
                    batch.run = replace(batch.run, name=name or batch.run.name)
                    exports.append((batch, source.warnings))
                continue
            group, found = name or (known.name if known.pooled else source.file), False
            if group not in logs:
                logs[group] = Collector(name or _name_from(source), replayer, has_rules), []
                stack.callback(logs[group][0].close)
            for logged in known.read(source):
                logs[group][0].add(logged, known)
                found = True
                on_trial()
            if not found and known.pooled:  # a folder of sessions has some in which nothing was said
                source.warn("holds no trial, and was left out")
                empty.append((group, source))
            elif not found:
                raise BadInput("holds no trial", source.file)
            logs[group][1].extend(source.warnings)
        source.forget_head()
    if name and len({batch.run.id for batch, _ in exports}) + len(logs) > 1:
        raise BadInput("an export is a run of its own, so --name cannot join it with another")
    batches = {group: (collector.finish(), warnings) for group, (collector, warnings) in logs.items()}
    if source_of_nothing := next((source for group, source in empty if not batches[group][0].places), None):
        raise BadInput("holds no trial", source_of_nothing.file)
    return [*batches.values(), *exports]


def _logs_in(files: Iterable[Path]) -> list[tuple[Source, Format]]:
    """The files that start a log, in the order given. The other files of a log are read with it."""
    formats: dict[Source, Format] = {}
    for source in map(Source, files):
        with source.blamed():
            formats[source] = format_of(source)
        source.forget_head()
    starts: set[Source] = set()
    for known in dict.fromkeys(formats.values()):
        starts.update(known.join([source for source in formats if formats[source] is known]))
    return [(source, known) for source, known in formats.items() if source in starts]


def format_of(source: Source) -> Format:
    for known in FORMATS:
        if known.recognises(source):
            return known
    if not source.head:
        raise BadInput("is empty", source.file)
    if source.head.startswith(("{", "[")) and next(source.records(), None) is None:  # raises on broken JSON
        raise BadInput("holds no trial", source.file)
    if source.head.startswith(("```", "//", "/*")):
        raise BadInput("starts with a comment or a Markdown fence, which JSON cannot hold", source.file, 1)
    names = ", ".join(known.name for known in FORMATS)
    raise BadInput(f"is in no format that can be imported; the known ones are: {names}", source.file)


def _name_from(source: Source) -> str:
    name = "".join(letter if letter.isprintable() else "_" for letter in source.stem[:_LONGEST_STEM])
    return name.strip() or "imported"
