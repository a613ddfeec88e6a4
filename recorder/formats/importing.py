"""Imports logs and exports. All is read, checked and replayed first, and then stored in one transaction."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from recorder.errors import BadInput, NoStore, describe
from recorder.formats.importers import chat, inspect, jsonl, otel, tau2_bench, tau_bench, thinkingbox
from recorder.formats.importers.protocol import Format
from recorder.formats.ingest.collect import Collector
from recorder.formats.ingest.merge import merge_batches
from recorder.formats.ingest.replay import Replayer
from recorder.formats.ingest.staging import Batch, Imported
from recorder.formats.reading.fields import Malformed
from recorder.formats.reading.source import Source
from recorder.store.database import Store
from recorder.store.runs import check_name
from recorder.suite.loading import load_suite

__all__ = ["Imported", "import_files"]

_LONGEST_STEM = 150
FORMATS = [
    jsonl.FORMAT,
    tau_bench.FORMAT,
    thinkingbox.FORMAT,
    tau2_bench.FORMAT,
    inspect.FORMAT,
    otel.FORMAT,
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
    """
    if name is not None:
        check_name(name)
    with suppress(NoStore):
        Store(location).close()  # a file that is no store is refused before a long replay
    with ExitStack() as stack:
        with ExitStack() as replaying:
            replayer = replaying.enter_context(Replayer(load_suite(Path(suite)))) if suite else None
            batches = _read(dict.fromkeys(map(Path, files)), name, replayer, stack, on_trial)
        with Store(location, create=True) as store:
            merged = merge_batches(store, (batch for batch, _ in batches), named=bool(name))
    return [
        replace(imported, notes=(*warnings, *imported.notes))
        for imported, (_, warnings) in zip(merged, batches, strict=True)
    ]


def _read(
    files: dict[Path, None],
    name: str | None,
    replayer: Replayer | None,
    stack: ExitStack,
    on_trial: Callable[[], None],
) -> list[tuple[Batch, list[str]]]:
    exports: list[tuple[Batch, list[str]]] = []
    logs: dict[object, tuple[Collector, list[str]]] = {}
    for file in files:
        source, found = Source(file), 0
        with _blamed_on(source):
            known = format_of(source)
            if known is jsonl.FORMAT and not replayer:
                for batch in jsonl.read_batches(source):
                    stack.callback(batch.close)
                    batch.run = replace(batch.run, name=name or batch.run.name)
                    exports.append((batch, source.warnings))
                continue
            group = name or (known.name if known.pooled else file)
            if group not in logs:
                logs[group] = Collector(name or _name_from(source), replayer), []
                stack.callback(logs[group][0].batch.close)
            for logged in known.read(source):
                logs[group][0].add(logged, known.name)
                found += 1
                on_trial()
            if not found:
                raise BadInput("holds no trial", file)
            logs[group][1].extend(source.warnings)
    if name and len({batch.run.id for batch, _ in exports}) + len(logs) > 1:
        raise BadInput("an export is a run of its own, so --name cannot join it with another")
    return [(collector.finish(), warnings) for collector, warnings in logs.values()] + exports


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


@contextmanager
def _blamed_on(source: Source) -> Iterator[None]:
    """A log is anyone's JSON. Whatever shape trips its reader, the user is told the file and the line."""
    try:
        yield
    except Malformed as error:
        raise source.error(str(error)) from None
    except BadInput as error:
        raise error if error.file else source.error(error.cause) from None
    except KeyError as error:
        raise source.error(f"{str(error)[:80]} is missing") from None
    except (TypeError, ValueError, AttributeError, IndexError, ArithmeticError, RecursionError) as error:
        raise source.error(f"a record is not as its format says ({describe(error)[:200]})") from None


def _name_from(source: Source) -> str:
    name = "".join(letter if letter.isprintable() else "_" for letter in source.stem[:_LONGEST_STEM])
    return name.strip() or "imported"
