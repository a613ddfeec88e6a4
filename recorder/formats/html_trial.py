"""One trial of the HTML report: what is wrong, who said what of it, and the conversation with its diffs."""

from collections.abc import Iterator, Sequence
from html import escape

from recorder.events import Called, Noted, Returned, Said
from recorder.formats.wording import MEANINGS, cleaned, differences_inside, remarks, shown, sides
from recorder.judging.discrepancy import Discrepancy
from recorder.labels import Label, Ruling
from recorder.records import Trial
from recorder.review.reading import TrialReader
from recorder.state.codec import Json

MARKS = {"pass": "✓", "fail": "✗", "error": "!", "ungraded": "?", "interrupted": "–", "running": "●"}
_MOST_ROWS = 30
_VALUE = 700


def escaped(text: str, most: int = 4000) -> str:
    return escape(cleaned(text, most))


def trial_section(trial: Trial, labels: Sequence[Label], rulings: Sequence[Ruling]) -> str:
    summary, reader, found = trial.summary, TrialReader(trial), trial.judgement.discrepancies
    marks = ["silent" * summary.silent, "disputed" * summary.disputed, "steered" * summary.steered]
    marks += [f"ended {summary.end}" * (summary.end not in (None, "done")), summary.id]
    parts = [
        f'<article id="t{summary.id}"><h2><span class="badge {summary.verdict}">{summary.verdict}</span>',
        f" Task {escaped(summary.task)}, repeat {summary.repeat} ",
        f"<small>{' · '.join(filter(None, marks))}</small></h2>",
        *(f"<p>{escape(line)}</p>" for line in remarks(trial)),
        *(_review(label.reviewer, f"labelled it {label.label}", label.note) for label in labels),
        *(_review(ruling.reviewer, f"ruled it a {ruling.verdict}", ruling.note) for ruling in rulings),
    ]
    if found:
        parts += ["<h3>What is wrong</h3>", *map(_discrepancy, found[:_MOST_ROWS]), _more(len(found))]
    if claim := reader.last_claim():
        parts.append(f"<h3>The agent's last reply</h3><blockquote>{escaped(claim, _VALUE)}</blockquote>")
    parts += ['<h3>Conversation</h3><div class="talk">', *_conversation(reader), "</div></article>\n"]
    return "".join(parts)


def _review(reviewer: str, did: str, note: str | None) -> str:
    return f'<p class="review"><b>{escaped(reviewer)}</b> {did}{": " + escaped(note) if note else ""}</p>'


def _more(count: int) -> str:
    return f"<p>and {count - _MOST_ROWS:,} more</p>" * (count > _MOST_ROWS)


def _value(value: Json, most: int = _VALUE) -> str:
    return escape(shown(value, most))


def _discrepancy(found: Discrepancy) -> str:
    blame = f" · step {found.step}, {escaped(found.tool or '')}" if found.step else ""
    rows = [f'<dt>{name}<dd class="{name}">{_value(value)}' for name, value in sides(found)]
    rows += [
        f"<dt>within<dd>{escaped(path)} is <del>{_value(now, 200)}</del>, "
        f"expected <ins>{_value(wanted, 200)}</ins>"
        for path, now, wanted in differences_inside(found)
    ]
    return (
        f'<div class="found"><b>{found.kind}</b> <code>{escaped(found.path or "")}</code> '
        f"<small>{MEANINGS[found.kind]}{blame}</small><dl>{''.join(rows)}</dl></div>"
    )


def _conversation(reader: TrialReader) -> Iterator[str]:
    blamed = {found.step for found in reader.trial.judgement.discrepancies}
    for event in reader.trial.events:
        if isinstance(event, Said) and event.text:
            speaker = "agent" if event.role == "assistant" else event.role
            yield f"<b>{speaker}</b><div>{escaped(event.text)}</div>"
        elif isinstance(event, Noted):
            yield f"<b>note</b><div><small>{escaped(event.text)}</small></div>"
        elif isinstance(event, Called):
            returned, at_fault = reader.trial.steps[event.step - 1].returned, event.step in blamed
            yield f'<b>step {event.step}</b><div class="step{" blamed" * at_fault}">'
            yield f"<code><b>{escaped(event.tool)}</b> {_value(event.args)}</code>"
            yield from _result(reader, returned) if returned else ["<p>No result was recorded.</p>"]
            yield "</div>"


def _result(reader: TrialReader, returned: Returned) -> Iterator[str]:
    if returned.error is not None:
        yield f"<p><del>error: {escaped(returned.error, _VALUE)}</del></p>"
    else:
        differs = " (the replay gave another)" * (returned.replayed is not None)
        yield f"<details><summary>result{differs}</summary>"
        yield f"<code>{escaped(returned.text, 1500)}</code></details>"
    changes = reader.against_previous(returned.step) if returned.patch and reader.stepwise else []
    for change in changes[:_MOST_ROWS]:
        before = f"<del>− {_value(change.before, 300)}</del> " * (change.op != "add")
        after = f"<ins>+ {_value(change.after, 300)}</ins>" * (change.op != "remove")
        yield f'<p class="change"><code><b>{escaped(change.path)}</b> {before}{after}</code></p>'
    yield _more(len(changes))
