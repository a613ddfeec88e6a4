"""What every screen shares, and what the screens of one run share."""

import asyncio
from collections.abc import Awaitable, Sequence
from functools import cached_property, partial
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.events import Mount, ScreenResume
from textual.notifications import SeverityLevel

from inspector.actions import Action, actions_of
from inspector.drawing.help import command_row, help_lines, legend_lines
from inspector.drawing.lines import Line
from inspector.drawing.marks import run_name, trial_name
from inspector.drawing.run import progress
from inspector.messages import Alert, OpenEscalations, Tell
from inspector.models.live_run import RunFeed, RunUpdate
from inspector.models.places import Place
from inspector.screens.dialogs import ClosesOnlyItself, Menu, Sheet
from inspector.widgets.bars import KeyBar, TopBar
from inspector.widgets.canvas import Canvas
from recorder.errors import BadInput, TrialscopeError
from recorder.records.runs import TrialSummary

_WIDE, _TALL = 110, 34
_MOST_PROBLEMS = 3


class BaseScreen(ClosesOnlyItself[object]):
    PLACE: ClassVar[str]
    """Its name in the table of actions."""
    ABOUT: ClassVar[str]
    ALLOW_IN_MAXIMIZED_VIEW = "#top, KeyBar"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (_WIDE, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (_TALL, "-tall")]

    def __init__(self) -> None:
        super().__init__()
        self.shared_actions: dict[str, SharedActions] = {}
        # Textual sets these classes only after the first layout, which would then be done twice.
        width, height = self.app.size
        self.add_class(
            "-wide" if width >= _WIDE else "-narrow", "-tall" if height >= _TALL else "-short", update=False
        )

    @property
    def is_roomy(self) -> bool:
        """Whether there is room for all of a screen's panes. A smaller terminal gets fewer."""
        return self.app.size.width >= _WIDE and self.app.size.height >= _TALL

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def breadcrumb(self) -> Line:
        raise NotImplementedError

    def status(self) -> Line:
        return []

    def place(self, below: Place | None) -> Place | None:
        """Where a link to this screen leads. `below` is the place of the screen that it covers."""
        return below and Place(below.run, screen=self.PLACE)

    def offers(self, action: str) -> bool:
        """Whether an action makes sense just now."""
        return True

    def compose(self) -> ComposeResult:
        yield TopBar(self.breadcrumb, self.status)
        yield from self.body()
        yield KeyBar(self.available_actions)

    def available_actions(self) -> list[Action]:
        return [
            action
            for action in self._actions
            if self.shared_actions.get(action.owner, self).check_action(action.method, ())
        ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.offers(action)

    def tell(self, text: str) -> None:
        self.app.post_message(Tell(text))

    def alert(self, text: str, severity: SeverityLevel = "error", title: str = "") -> None:
        self.app.post_message(Alert(text, severity, title))

    def report(self, words: str, problems: Sequence[str] = ()) -> None:
        """What a decision did, and each thing that went wrong after it was stored."""
        self.tell(words)
        for problem in problems[:_MOST_PROBLEMS]:
            self.alert(problem, "warning")

    def redraw(self) -> None:
        for canvas in self.walk_children(Canvas):
            canvas.redraw()

    async def attempt(self, work: Awaitable[object]) -> None:
        """For work that no action awaits. The app itself reports the errors of actions."""
        try:
            await work
        except TrialscopeError as error:
            self.alert(str(error))

    def action_back(self) -> None:
        self.dismiss()

    def action_zoom(self) -> None:
        if self.maximized:
            self.minimize()
        elif self.focused:
            self.maximize(self.focused, container=False)

    def action_next_pane(self) -> None:
        self.focus_next()

    def action_help(self) -> None:
        """It leads on to the palette, where the mouse reaches what a narrow footer has no room for."""
        sheet = Sheet("Help", partial(help_lines, self.available_actions(), self.ABOUT), "all commands")
        self.app.push_screen(sheet, lambda wanted: self.action_commands() if wanted else None)

    def action_marks(self) -> None:
        self.app.push_screen(Sheet("Marks", legend_lines))

    def action_commands(self) -> None:
        async def run(action: Action | None) -> None:
            if action:
                await self.app.run_action(action.name, self)

        offered = sorted(self.available_actions(), key=lambda action: bool(action.keys))
        self.app.push_screen(Menu("Commands", [a for a in offered if a.name != "commands"], command_row), run)

    async def action_escalations(self) -> None:
        self.app.post_message(OpenEscalations(await self.escalation_in_view()))

    async def escalation_in_view(self) -> int | None:
        return None

    @cached_property
    def _actions(self) -> list[Action]:
        return actions_of(self.PLACE)


class RunScreenBase(BaseScreen):
    def __init__(self, feed: RunFeed) -> None:
        super().__init__()
        self.feed, self.live_run, self.review = feed, feed.live_run, feed.review
        self._run_at_first = feed.live_run.run

    def current(self) -> TrialSummary | None:
        """The trial that actions apply to."""
        raise NotImplementedError

    async def show_update(self, update: RunUpdate) -> None:
        """Bring the screen up to date."""

    def chosen_trial(self) -> TrialSummary:
        if trial := self.current():
            return trial
        raise BadInput("No trial is selected.")

    @property
    def run_place(self) -> Place:
        live_run = self.live_run
        return Place(live_run.run, filter=live_run.query, by=None if live_run.by_why else "path")

    def breadcrumb(self) -> Line:
        return run_name(self.live_run.run, "bold")

    def below(self, *names: str) -> Line:
        """The breadcrumb of a screen that was opened from the run's."""
        inner = (span for name in names for span in ((" › ", "muted"), (name, "bold")))
        return [
            *run_name(self.live_run.run),
            *inner,
            *self.filter_spans(),
            ("  " + self.live_run.run.shown_model, "muted"),
        ]

    def filter_spans(self) -> Line:
        return [("  ", ""), (f" / {self.live_run.query} ", "warn badge")] if self.live_run.query else []

    def status(self) -> Line:
        unfinished = self.live_run.run.status != "finished"
        return progress(self.live_run, brief=self.has_class("-narrow")) if unfinished else []

    @on(Mount)
    async def _subscribe(self) -> None:
        self.feed.listeners.append(self._updated)
        live_run, trial = self.live_run, self.current()
        outdated = trial is not None and trial != live_run.trials.get(trial.id)
        # The run may have changed while the screen was built.
        if outdated or live_run.run.live or live_run.run is not self._run_at_first:
            await self.attempt(self._updated(RunUpdate(set(live_run.trials), [], [])))

    @on(ScreenResume)
    def _resume(self) -> None:
        self.redraw()

    def on_unmount(self) -> None:
        self.feed.listeners.remove(self._updated)

    async def escalation_in_view(self) -> int | None:
        trial = self.current()
        return trial and next((each.id for each in (await self.feed.reviewed(trial.id)).escalations), None)

    async def action_undo(self) -> None:
        undone = await asyncio.to_thread(self.review.undo)
        await self.feed.read_again()
        self.report(*undone)

    def action_copy_id(self) -> None:
        trial = self.chosen_trial()
        self.app.copy_to_clipboard(trial.id)
        self.tell(f"Copied {trial.id}, the id of {trial_name(trial)}")

    async def _updated(self, update: RunUpdate) -> None:
        await self.show_update(update)
        if self.is_current:
            self.redraw()


class SharedActions:
    """Actions that a screen owns and does not define. The table of actions names them `NAME.action`."""

    NAME: ClassVar[str]

    def __init__(self, screen: RunScreenBase) -> None:
        self.screen, self.app = screen, screen.app
        self.feed, self.live_run, self.review = screen.feed, screen.live_run, screen.review
        screen.shared_actions[self.NAME] = self

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Whether an action makes sense just now."""
        return True
