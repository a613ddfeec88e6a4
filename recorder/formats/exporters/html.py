"""A run as one HTML file. It holds no script and may load nothing, so it is safe to send to anyone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from recorder.formats.exporters import wording
from recorder.records.labels import Label, current_labels
from recorder.records.runs import RunRecord
from recorder.review.queue import Group, queue_of
from recorder.review.report import report_of
from recorder.review.trial_reader import TrialReader
from recorder.store.database import Store
from recorder.store.reviews import label_history, ruling_history
from recorder.store.trials import each_trial, list_trials

if TYPE_CHECKING:
    from jinja2 import Template

MOST_DETAILED = 1000
_MOST_CAUSES = 8
_LONGEST_TEXT = 4000


def write(store: Store, run: RunRecord) -> Iterator[str]:
    summaries, groups = list_trials(store, run), queue_of(store, run)
    labels: defaultdict[str, list[Label]] = defaultdict(list)
    for label in current_labels(label_history(store, run)):
        labels[label.trial].append(label)
    detailed = sorted(summaries, key=lambda t: (t.verdict == "pass" and not t.labelled, t.verdict != "fail"))
    detailed = detailed[:MOST_DETAILED]
    return _template().generate(
        run=run,
        report=report_of(store, run),
        summaries=summaries,
        linked={summary.id for summary in detailed},
        groups=groups,
        common=_most_common(groups),
        readers=map(TrialReader, each_trial(store, run, detailed)),
        labels=labels,
        rulings_on=lambda trial: ruling_history(store, run, trial.id) if trial.ruling else [],
    )


def _most_common(groups: Sequence[Group]) -> list[Group]:
    common = sorted(groups, key=lambda group: -len(group.trials))[:_MOST_CAUSES]
    return [group for group in groups if group in common]


def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # the other exports need not wait for it

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: wording.cleaned(value, _LONGEST_TEXT) if type(value) is str else value,
    )
    environment.globals["wording"] = wording
    environment.filters.update(
        cut=wording.cleaned, shown=wording.shown, number="{:,}".format, percent="{:.0%}".format
    )
    environment.tests["event"] = lambda event, kind: type(event).__name__ == kind
    return environment.get_template("report.html")
