"""A run as one HTML file that loads nothing. It reads with scripts off; one adds a search and a filter."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from recorder.records.labels import Label, current_labels
from recorder.records.runs import RunRecord
from recorder.records.verdicts import MEANINGS
from recorder.review.escalations import escalations_in
from recorder.review.queue import queue_by_why, queue_of
from recorder.review.report import report_of
from recorder.review.trial_reader import TrialReader
from recorder.review.why import whys_in
from recorder.state.summary import row_changes, summarised_changes
from recorder.state.values import brief
from recorder.store.database import Store
from recorder.store.reviews import label_history, ruling_history
from recorder.store.trials import each_trial, list_trials
from recorder.text import cleaned
from recorder.wording.coverage import never_applied, tested_checks
from recorder.wording.diagnoses import place_of, tagged, why_sections
from recorder.wording.discrepancies import by_call, differences_inside, sides_of
from recorder.wording.figures import metrics_of, unscored
from recorder.wording.trials import remarks, speaker_of, together_in_words

if TYPE_CHECKING:
    from jinja2 import Template

MOST_DETAILED = 1000
_LONGEST_TEXT = 100_000
_HELPERS = (
    *(by_call, differences_inside, metrics_of, place_of, remarks, row_changes, sides_of, speaker_of),
    *(never_applied, summarised_changes, tested_checks, tagged, together_in_words, unscored, why_sections),
)


def write(store: Store, run: RunRecord) -> Iterator[str]:
    summaries = list_trials(store, run)
    labels: defaultdict[str, list[Label]] = defaultdict(list)
    for label in current_labels(label_history(store, run)):
        labels[label.trial].append(label)
    detailed = sorted(summaries, key=lambda t: (t.verdict == "pass" and not t.labelled, t.verdict != "fail"))
    detailed = detailed[:MOST_DETAILED]
    tasks = {summary.task for summary in detailed}
    whys = {trial.summary.id: diagnosis for trial, diagnosis in whys_in(store, run, tasks)}
    return _template().generate(
        run=run,
        report=report_of(store, run),
        summaries={summary.id: summary for summary in summaries},
        linked={summary.id for summary in detailed},
        escalations=escalations_in(store, run),
        whys=whys,
        by_why=(by_why := queue_by_why(store, run)),
        group_of={trial: number for number, group in enumerate(by_why) for trial in group.trials},
        by_path=sorted(queue_of(store, run), key=lambda group: -len(group.trials)),
        readers=map(TrialReader, each_trial(store, run, detailed)),
        labels=labels,
        rulings_on=lambda trial: ruling_history(store, run, trial.id) if trial.ruling else [],
    )


def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # the other exports need not wait for it

    loader = PackageLoader(__package__)
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: cleaned(value, _LONGEST_TEXT) if type(value) is str else value,
    )
    # The page's policy allows this script alone, by its hash.
    script = loader.get_source(environment, "search.js")[0]
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals.update(MEANINGS=MEANINGS, script=script, script_hash=script_hash)
    environment.globals.update({each.__name__: each for each in _HELPERS})
    environment.filters.update(
        shown=lambda value: brief(value, _LONGEST_TEXT), number="{:,}".format, percent="{:.0%}".format
    )
    environment.tests["event"] = lambda event, kind: type(event).__name__ == kind
    return environment.get_template("report.html")
