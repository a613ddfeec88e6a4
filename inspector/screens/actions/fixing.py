"""From a failure to a fix: regrading, and edits to the checks.

These run a suite's own code, so each first shows which suite. Their modules are slow to import.
"""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from inspector.drawing.marks import trial_name
from inspector.screens.base import SharedActions
from inspector.screens.dialogs import Answers, Field, Form, Sheet, Then
from recorder.errors import BadInput
from recorder.records.labels import EXCUSING
from recorder.review.escalating import note_regressions
from recorder.text import counted

if TYPE_CHECKING:
    from recorder.repair.proposals import Proposal
    from recorder.repair.regrade import Regrade

_Preview: TypeAlias = Callable[[Path], Coroutine[Any, Any, "Regrade | list[Proposal]"]]


class FixActions(SharedActions):
    NAME = "fix"

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not self.live_run.run.live

    def action_regrade(self) -> None:
        async def preview(file: Path) -> "Regrade":
            from recorder.repair.regrade import preview_regrade
            from recorder.suite.loading import load_suite

            return await preview_regrade(self.review.store, self.live_run.run, load_suite(file))

        about = "Judges the stored states by the suite as it is now. No model is called, and all labels stay."
        self._ask_for_suite(f"Regrade {self.live_run.run.name}", about, preview)

    async def action_propose(self) -> None:
        reviewed = await self.feed.reviewed(self.screen.chosen_trial().id)
        if not any(label.label in EXCUSING for label in reviewed.labels):
            raise BadInput("First label the failure check_wrong (w) or acceptable (o).")

        async def preview(file: Path) -> "list[Proposal]":
            from recorder.repair.proposals import propose_edits

            return await propose_edits(self.review.store, reviewed.trial, file)

        about = (
            "Finds edits that excuse what is labelled check_wrong or acceptable, and tries each on the run."
        )
        self._ask_for_suite(f"Propose a check edit from {trial_name(reviewed.trial.summary)}", about, preview)

    async def action_accept(self) -> None:
        reviewed = await self.feed.reviewed(self.screen.chosen_trial().id)

        async def preview(file: Path) -> "list[Proposal]":
            from recorder.repair.accepting import accept_trial

            return [await accept_trial(self.review.store, reviewed.trial, file)]

        about = "What this trial changed becomes the task's `expect`, and its calls become the `reference`."
        self._ask_for_suite(f"Write checks from {trial_name(reviewed.trial.summary)}", about, preview)

    def suite_field(self) -> Field:
        run = self.live_run.run
        own = run.settings.get("suite_file", "") if run.source is None else ""
        return Field("suite", self.feed.suite_file or own, hint="the path of suite.yaml")

    def named_suite(self, given: Answers) -> Path:
        if not given["suite"]:
            raise BadInput("This run was imported, so name the suite to use.")
        self.feed.suite_file = given["suite"]
        path = Path(given["suite"]).expanduser().absolute()
        return path / "suite.yaml" if path.is_dir() else path

    def _ask_for_suite(self, title: str, about: str, preview: _Preview) -> None:
        async def submit(given: Answers) -> Then:
            return partial(
                self._offer, title, await asyncio.to_thread(asyncio.run, preview(self.named_suite(given)))
            )

        about += " Nothing is written until you have seen the effect."
        self.app.push_screen(Form(title, [self.suite_field()], submit, about, "preview"))

    async def _offer(self, title: str, found: "Regrade | list[Proposal]") -> None:
        from inspector.drawing.repairs import proposal_lines, regrade_lines

        async def chosen(item: Any) -> None:
            if item:
                await self.screen.attempt(
                    self._apply(item.effect, item) if isinstance(found, list) else self._apply(found)
                )

        if isinstance(found, list):
            sheet = Sheet(title, partial(proposal_lines, found), "write it to the suite and regrade")
        else:
            sheet = Sheet(title, partial(regrade_lines, found), "regrade")
        self.app.push_screen(sheet, chosen)

    async def _apply(self, regrade: "Regrade", proposal: "Proposal | None" = None) -> None:
        from recorder.repair.regrade import apply_regrade

        if proposal:
            await asyncio.to_thread(proposal.edit.write)
        await asyncio.to_thread(apply_regrade, self.review.store, regrade)
        problems = await asyncio.to_thread(note_regressions, self.review.store)
        await self.feed.catch_up()
        written = f"Wrote {proposal.edit.file.name}. " if proposal else ""
        self.screen.report(f"{written}Regraded: {counted(len(regrade.flips), 'verdict')} flipped.", problems)
