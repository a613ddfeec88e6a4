"""From a discrepancy that a reviewer excused, to edits of the suite and their effect on the whole run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from recorder.errors import BadInput
from recorder.judging.discrepancy import Discrepancy
from recorder.labels import EXCUSING, current_labels
from recorder.records import Trial
from recorder.repair.amendments import KINDS, Amendment, Excused
from recorder.repair.regrading import Regrade, preview_regrade
from recorder.repair.suite_edits import SuiteEdit, SuiteText
from recorder.running.production import chosen_tasks
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.reviews import label_history
from recorder.store.runs import get_run


@dataclass(frozen=True, slots=True)
class Proposal:
    kind: str
    summary: str
    edit: SuiteEdit
    effect: Regrade

    def to_json(self) -> dict[str, Json]:
        edit = {"file": str(self.edit.file), "diff": self.edit.diff}
        return {"kind": self.kind, "summary": self.summary, **edit, "effect": self.effect.to_json()}

    def left_in(self, trial: Trial) -> list[Discrepancy]:
        """The discrepancies that a trial would still have."""
        return next(t for t in self.effect.trials if t.summary.id == trial.summary.id).judgement.discrepancies


def excused_in(store: Store, trial: Trial) -> list[Excused]:
    """A discrepancy's own latest label counts, else that of its step, else that of the trial."""
    history = label_history(store, get_run(store, trial.summary.run_id), trial.summary.id)
    latest = {label.subject[1:]: label.label for label in current_labels(history)}
    named = (
        (found, latest.get((found.id, None)) or latest.get((None, found.step)) or latest.get((None, None)))
        for found in trial.judgement.discrepancies
    )
    return [Excused(found, label) for found, label in named if label and label in EXCUSING]


async def propose_edits(
    store: Store,
    trial: Trial,
    suite_file: Path,
    discrepancy: str | None = None,
    kinds: Sequence[str] = KINDS,
) -> list[Proposal]:
    """Only edits that do remove one of the discrepancies are offered, and there is at least one."""
    excused = [each for each in excused_in(store, trial) if discrepancy in (None, each.found.id)]
    if not excused:
        which = "no discrepancy" if discrepancy is None else f"no discrepancy {discrepancy!r}"
        raise BadInput(f"trial {trial.summary.id} has {which} that is labelled {' or '.join(EXCUSING)}")
    require_state(trial)
    run, text = get_run(store, trial.summary.run_id), SuiteText(suite_file)
    (task,) = chosen_tasks(text.suite, [trial.summary.task])
    proposals, refusals = [], []
    for kind in kinds:
        amendment = Amendment(text, task, trial, excused)
        if (summary := getattr(amendment, kind)()) is None:
            continue
        try:
            edit = text.edit(amendment.draft)
        except BadInput as refusal:
            refusals.append(refusal)
            continue
        proposal = Proposal(kind, summary, edit, await preview_regrade(store, run, edit.suite))
        left = {found.path or found.id for found in proposal.left_in(trial)}
        if edit.diff and any((found.path or found.id) not in left for found, _ in excused):
            proposals.append(proposal)
    if not proposals:
        cause = f"no edit to {' or '.join(kinds)} removes what is labelled in trial {trial.summary.id}"
        raise (
            refusals[0]
            if refusals
            else BadInput(f"{cause}; if the suite has one already, regrade", suite_file)
        )
    return proposals


def require_state(trial: Trial) -> None:
    if trial.history is None or trial.history.initial is None:
        raise BadInput(f"trial {trial.summary.id} has no initial state; `import --suite` can rebuild it")
