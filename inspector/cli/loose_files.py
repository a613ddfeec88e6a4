"""Lets `view` open a file that is in no store."""

import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from inspector.cli.output import warn
from recorder.errors import BadInput, NoStore
from recorder.formats.importing import import_files
from recorder.store.database import Store
from recorder.store.reviews import label_history, ruling_history
from recorder.store.runs import find_run, list_runs


@contextmanager
def store_holding(file: Path, location: str | None) -> Iterator[tuple[str | None, str | None]]:
    """The store and the run to show. A log goes into a temporary store, which is kept if it gets reviews."""
    if _names_a_run(str(file), location):
        yield location, str(file)
    elif _is_database(file):
        yield str(file), None
    else:
        warn(f"Reading {file}…")
        folder = Path(tempfile.mkdtemp(prefix="trialscope-"))
        store, before = folder / "trialscope.db", None
        try:
            for imported in import_files(store, [file]):
                for note in imported.notes:
                    warn(note)
            before = _reviews_in(store)
            yield str(store), None
        finally:
            if before is not None and _reviews_in(store) > before:
                kept = _keep(store, file)
                warn(f"Your labels are kept in {kept}. Go on with: trialscope view {shlex.quote(str(kept))}")
            if before is None or not store.exists() or _reviews_in(store) == before:
                shutil.rmtree(folder, ignore_errors=True)


def _names_a_run(name: str, location: str | None) -> bool:
    with suppress(NoStore, BadInput), Store(location) as store:
        return bool(find_run(store, name))
    return False


def _is_database(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(15) == b"SQLite format 3"


def _reviews_in(file: Path) -> int:
    with Store(file) as store:
        return sum(
            len(label_history(store, run)) + len(ruling_history(store, run)) for run in list_runs(store)
        )


def _keep(store: Path, log: Path) -> Path:
    """Keeps a temporary store: in the current folder if that is possible, or else where it is."""
    names = (Path(f"{log.stem}-reviewed{f'-{number}' if number > 1 else ''}.db") for number in count(1))
    try:
        return Path(shutil.move(store, next(name for name in names if not name.exists())))
    except OSError:
        return store
