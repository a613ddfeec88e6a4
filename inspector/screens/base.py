"""What every screen shares, and what the screens of one run share."""

from collections.abc import Awaitable, Iterator, Sequence
from functools import cached_property
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.events import Mount, ScreenResume
from textual.notifications import SeverityLevel

from inspector.actions import SECTIONS, Action, actions_of
from inspector.drawing.lines import Line, heading, prose, wrap
from inspector.drawing.marks import LEGEND, trial_name
from inspector.drawing.run import progress
from inspector.messages import Alert, Tell
from inspector.models.live_run import RunFeed, RunUpdate
from inspector.screens.closing import ClosesOnlyItself
from inspector.screens.dialogs import Sheet
from inspector.widgets.bars import KeyBar, TopBar
from inspector.widgets.canvas import Canvas
from recorder.errors import BadInput, TrialscopeError
from recorder.records.runs import TrialSummary

_WIDE, _TALL = 110, 34
_MOST_PROBLEMS = 3
_KEYS_WIDTH = 17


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

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def breadcrumb(self) -> Line:
        raise NotImplementedError

    def status(self) -> Line:
        return []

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

    def action_help(self) -> None:
        """It leads on to the palette, where the mouse reaches what a narrow footer has no room for."""
        sheet = Sheet("Help", lambda width: help_lines(self.PLACE, self.ABOUT, width), "all commands")
        self.app.push_screen(sheet, self._open_palette)

    def _open_palette(self, wanted: object) -> None:
        if wanted:
            self.app.action_command_palette()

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

    def breadcrumb(self) -> Line:
        return [(self.live_run.run.name, "bold")]

    def below(self, *names: str) -> Line:
        """The breadcrumb of a screen that was opened from the run's."""
        inner = (span for name in names for span in ((" › ", "muted"), (name, "bold")))
        return [
            (self.live_run.run.name, ""),
            *inner,
            *self.filter_spans(),
            ("  " + self.live_run.run.model, "muted"),
        ]

    def filter_spans(self) -> Line:
        return [("  ", ""), (f" / {self.live_run.query} ", "warn badge")] if self.live_run.query else []

    def status(self) -> Line:
        return progress(self.live_run) if self.live_run.run.status != "finished" else []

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


def help_lines(place: str, about: str, width: int) -> Iterator[Line]:
    yield from prose(about, width, "")
    here = actions_of(place, "pane")
    for title, section in sorted(SECTIONS.items(), key=lambda named: named[0] == "Watch"):
        if actions := [action for action in section if action in here]:
            yield from (
                [],
                heading("Watch (while a run records)" if title == "Watch" else title, width, "bold"),
            )
        for action in actions:
            keys = " ".join(action.shown_keys).ljust(_KEYS_WIDTH)
            yield from wrap([(action.help, "")], width, [(keys, "accent bold")])
    yield from ([], heading("Marks", width, "bold"))
    for mark, meaning in LEGEND:
        yield from wrap([(meaning, "")], width, [mark, ("  ", "")])
    yield []
    yield from prose("The mouse works too: click to select, double-click to open, and turn the wheel.", width)
