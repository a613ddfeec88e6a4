"""A row for each trial, for a spreadsheet."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from tempfile import TemporaryFile

from recorder.records.labels import Label, current_labels
from recorder.records.runs import RunRecord, TrialRecord
from recorder.records.verdicts import in_words
from recorder.store.database import Store
from recorder.store.reviews import label_history
from recorder.store.trials import each_trial, list_trials
from recorder.text import cleaned

_FROM_SUMMARY = (
    *("id", "task", "repeat", "attempt", "verdict", "end", "silent", "disputed", "ruling", "source_verdict"),
    *(
        "steered",
        "steps",
        "discrepancies",
        "error",
        "started",
        "seconds",
        "input_tokens",
        "output_tokens",
        "cost",
    ),
)
_LONGEST_CELL = 5000  # spelled-out characters and all, within Excel's 32,767
# Where the list separator is `;` or a tab, a spreadsheet starts a new cell after one, and after a line break.
_FORMULA_START = re.compile(r"^(?=\t)|(?:^|(?<=[;\t\n]))(?=[ \xa0\"]{0,200}[=+\-@＝＋－＠])")


def write(store: Store, run: RunRecord) -> Iterator[str]:
    labels: defaultdict[str, list[Label]] = defaultdict(list)
    for label in current_labels(label_history(store, run)):
        labels[label.trial].append(label)
    with TemporaryFile("w+", encoding="utf-8", newline="") as table:
        writer, plain = csv.writer(table), True
        writer.writerow([*_FROM_SUMMARY, "run", "model", "findings", "labels", "notes"])
        for trial in each_trial(store, run, list_trials(store, run)):
            cells = [_cell(value) for value in _row(run, trial, labels[trial.summary.id])]
            plain = plain and all(map(str.isascii, cells))
            writer.writerow(cells)
        # Excel needs the mark to read UTF-8, and scripts trip over it, so it is written only when needed.
        yield "" if plain else "\ufeff"
        table.seek(0)
        yield from table


def _row(run: RunRecord, trial: TrialRecord, labels: list[Label]) -> list[object]:
    return [
        *(getattr(trial.summary, name) for name in _FROM_SUMMARY),
        run.name,
        run.shown_model,
        "\n".join([*map(in_words, trial.judgement.discrepancies), *trial.judgement.remarks]),
        "\n".join(f"{label.reviewer}: {label.label}" for label in labels),
        "\n".join(label.note for label in labels if label.note),
    ]


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value).lower()
    return _FORMULA_START.sub("'", cleaned(value, _LONGEST_CELL))
