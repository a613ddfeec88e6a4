import sys
import time
from pathlib import Path

import click

from inspector.cli.options import common_options
from inspector.cli.output import print_json, say, warn
from inspector.cli.text.escalations import warn_of
from recorder.formats.importing import Imported, import_files
from recorder.review.escalating import note_regressions
from recorder.store.database import Store
from recorder.text import counted, one_line

_REDRAW_SECONDS = 0.2


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--name", metavar="RUN", help="Make one run of all the files. Default: each file's name.")
@click.option(
    "--suite",
    type=click.Path(path_type=Path),
    help="Replay the logged calls on this suite's environment, to rebuild each state and judge it."
    " A suite of rules alone judges them without a replay.",
)
@common_options
def command(
    files: tuple[Path, ...], name: str | None, suite: Path | None, location: str | None, as_json: bool
) -> int:
    """Read logs into the store. The format is detected, and gzip is unpacked.

    Reads the logs of tau-bench, tau2-bench, ThinkingBox, Inspect and Harbor (ATIF), sessions of Claude Code
    and Codex, lists of messages, OpenTelemetry and OpenInference spans, and `export --format jsonl`, whose
    labels are merged with those here.
    """
    counter = _Counter()
    try:
        results = import_files(location, files, name, suite, counter.count)
    finally:
        counter.clear()
    with Store(location) as store:
        warn_of(note_regressions(store))
    for result in results:
        (warn if as_json else say)(_outcome(result))
        for note in result.notes:
            warn(one_line(note, 600))
    if as_json:
        print_json([_as_json(result) for result in results])
    return 1 if any(result.unseen for result in results) else 0


class _Counter:
    def __init__(self) -> None:
        self._trials, self._drawn = 0, time.monotonic()

    def count(self) -> None:
        self._trials += 1
        if time.monotonic() - self._drawn > _REDRAW_SECONDS:
            self._drawn = time.monotonic()
            self.clear(f"{counted(self._trials, 'trial')} read")

    def clear(self, text: str = "") -> None:
        if sys.stderr.isatty():
            sys.stderr.write(f"\r\x1b[K{text}")
            sys.stderr.flush()


def _outcome(result: Imported) -> str:
    changes = [
        result.added and f"added {counted(result.added, 'trial')}",
        result.updated and f"updated {counted(result.updated, 'trial')}",
        result.reviews and f"added {counted(result.reviews, 'label or ruling', 'labels and rulings')}",
        result.escalation_events and f"added {counted(result.escalation_events, 'escalation event')}",
    ]
    done = ", ".join(change for change in changes if change) or "already imported; nothing added"
    return one_line(f"{result.run.name}: {done}", 400)


def _as_json(result: Imported) -> dict[str, object]:
    counts = {
        name: getattr(result, name) for name in ("trials", "added", "updated", "reviews", "escalation_events")
    }
    return {"run": result.run.name, "format": result.run.source, **counts, "notes": result.notes}
