"""JUnit XML for a CI server: a test case for each trial, by the machine's verdict."""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import quoteattr

from recorder.records.runs import RunRecord, TrialRecord, TrialSummary
from recorder.records.verdicts import in_words
from recorder.store.database import Store
from recorder.store.trials import each_trial, list_trials
from recorder.text import cleaned
from recorder.wording.trials import remarks

_TAGS = {"pass": "", "fail": "failure", "error": "error"}


def write(store: Store, run: RunRecord) -> Iterator[str]:
    summaries = list_trials(store, run)
    tags = Counter(map(_tag, summaries))
    seconds = sum(summary.seconds or 0 for summary in summaries)
    totals = f'name={quoteattr(cleaned(run.name))} tests="{len(summaries)}" failures="{tags["failure"]}"'
    totals += f' errors="{tags["error"]}" time="{seconds:.3f}"'
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites {totals}>\n'
    yield f'<testsuite {totals} skipped="{tags["skipped"]}">\n'  # the common schema allows it only here
    yield f'<properties><property name="model" value={quoteattr(cleaned(run.shown_model))}/></properties>\n'
    for trial in each_trial(store, run, summaries):
        yield tostring(_case(run, trial), encoding="unicode") + "\n"
    yield "</testsuite>\n</testsuites>\n"


def _tag(summary: TrialSummary) -> str:
    return "skipped" if summary.steered else _TAGS.get(summary.verdict, "skipped")


def _case(run: RunRecord, trial: TrialRecord) -> Element:
    """Its name leaves out the run's, so that a CI server can follow it from build to build."""
    summary, found = trial.summary, trial.judgement.discrepancies
    name, group = cleaned(f"{summary.task} #{summary.repeat}"), cleaned(run.suite or run.name)
    case = Element("testcase", classname=group, name=name, time=f"{summary.seconds or 0:.3f}")
    if tag := _tag(summary):
        lines = [cleaned(line) for line in (*map(in_words, found), *remarks(trial))]
        verdict = "steered" if summary.steered else summary.verdict
        detail = SubElement(case, tag, message=lines[0] if lines and tag != "skipped" else verdict)
        if tag != "skipped":
            detail.set("type", found[0].kind if found else verdict)
        ruled = [f"A reviewer ruled it a {summary.ruling}."] if summary.ruling else []
        detail.text = "\n".join([*lines, *ruled, f"trialscope show {summary.id}"])
    return case
