"""Every action, once. Key bindings, the footer, the help and the command palette all come from here.

A key stands in this table once, so it means the same on every screen that has it.
"""

from typing import NamedTuple

from textual.binding import Binding, BindingType


class Action(NamedTuple):
    keys: str
    """Empty for an action that only the palette offers."""
    name: str
    """An `action_` method with its arguments: the screen's own, or after a dot the app's or a shared one."""
    help: str
    """Where the action has a key, this is short enough for one column of the help."""
    places: str
    """The screens that have it."""
    footer: str = ""
    """Its word in the footer. Earlier actions keep their place in a narrow one."""

    @property
    def owner(self) -> str:
        return self.name.partition("(")[0].rpartition(".")[0]

    @property
    def method(self) -> str:
        return self.name.partition("(")[0].rpartition(".")[2]

    @property
    def shown_key(self) -> str:
        first = self.keys.partition(",")[0]
        return _KEY_NAMES.get(first, first)


_KEY_NAMES = {
    "escape": "esc",
    "question_mark": "?",
    "slash": "/",
    "colon": ":",
    "plus": "+",
    "minus": "-",
    "left_square_bracket": "[",
    "right_square_bracket": "]",
}
_ALL = "runs run trial conversation calls queue compare escalations"
_LABELS = "run trial queue"


def _label(key: str, name: str, footer: str = "") -> Action:
    return Action(key, f"review.label('{name}')", f"Label {name}", _LABELS, footer)


def _command(name: str, help: str, places: str) -> Action:
    return Action("", name, help, places)


ACTIONS = [
    Action("A", "steer.answer", "Answer a held call", "run trial", "answer call"),
    Action("p", "steer.pause", "Pause the run, or continue", "run trial", "pause/go"),
    Action("enter", "open", "Open what is selected", _ALL, "open"),
    Action("Q", "queue", "Queue of failures", "run", "queue"),
    Action("e", "review.escalate", "Escalate", _LABELS, "escalate"),
    Action("L", "review.label_form", "Label, with a note", _LABELS, "label"),
    Action("space", "undecided", "Next to decide", _LABELS, "next"),
    Action("b", "group_by", "Group by the other way", "run queue compare", "group"),
    Action("slash", "find", "Filter or search", "run queue trial conversation", "find"),
    Action("m", "conversation", "Read the messages", "trial", "messages"),
    Action("c", "calls", "Calls beside another's", "trial calls", "compare"),
    Action("n", "next(1)", "Next fault or match", "run trial conversation calls", "next fault"),
    Action("N", "next(-1)", "Previous fault or match", "run trial conversation calls"),
    Action("x", "review.correct", "It went wrong at this line", "trial conversation", "went wrong here"),
    Action("f", "settle('fixed')", "Mark as fixed", "escalations", "fixed"),
    Action("d", "settle('dismissed')", "Dismiss: nobody need act", "escalations", "dismiss"),
    Action("minus", "take_out", "Take the trial out of it", "escalations", "take out"),
    Action("plus", "mark", "Mark the run to compare", "runs", "mark"),
    Action("C", "compare", "Compare runs", "run runs", "compare runs"),
    Action("s", "sort", "Sort the list another way", "run runs queue compare escalations", "sort"),
    Action("u", "undo", "Undo your last decision", f"{_LABELS} conversation escalations", "undo"),
    _label("a", "agent_error", "agent error"),
    _label("i", "user_fault", "user fault"),
    _label("v", "environment_fault"),
    _label("w", "check_wrong", "check wrong"),
    _label("o", "acceptable"),
    Action("t", "scope", "Change what labels go to", "trial"),
    Action("R", "review.rule", "Rule: pass or fail", _LABELS, "rule"),
    Action("I", "escalations", "Escalations", f"{_LABELS} runs", "escalations"),
    Action("r", "runs", "All runs", "run", "runs"),
    Action("1", "view('verdict')", "Verdict: what is wrong", "trial"),
    Action("2", "view('why')", "Why, with the evidence", "trial"),
    Action("3", "view('event')", "The event at the cursor", "trial"),
    Action("4", "state", "State; again: its next view", "trial"),
    Action("right_square_bracket", "neighbour(1)", "Next trial", "trial"),
    Action("left_square_bracket", "neighbour(-1)", "Previous trial", "trial"),
    Action("O", "values", "Open the values whole", "trial"),
    Action("U", "app.copy_link", "Copy a link to this place", _ALL),
    Action("tab", "next_pane", "Next pane", _ALL.removeprefix("runs"), "pane"),
    Action("escape", "back", "Back, or end the search", _ALL, "back"),
    Action("colon,ctrl+p", "commands", "All commands", _ALL, "more"),
    Action("question_mark", "help", "Help", _ALL, "help"),
    Action("q", "app.quit", "Quit; a run goes on", _ALL),
    _command("filter.not_mine", "Show only failures that I have not reviewed, or all again", "run queue"),
    _command("review.progress", "Review progress, agreement, and the figures with rulings", "run queue"),
    _command("settle('open')", "Reopen the escalation", "escalations"),
    _command("view('step')", "State: what this step changed", "trial"),
    _command("view('expected')", "State: against the expected one, and what is left to do", "trial"),
    _command("view('initial')", "State: all changes since the start", "trial"),
    _command("view('tree')", "State: the whole of it, as a tree", "trial"),
    _command("blame", "Jump to the call that wrote the selected field", "trial"),
    _command("history", "History of the selected field", "trial"),
    _command("copy_value", "Copy the selected value", "trial"),
    _command("copy_id", "Copy the trial's id", _LABELS),
    _command("steer.breakpoint", "Breakpoint: hold the calls to a tool, or let them go again", "run trial"),
    _command("steer.cancel_run", "Cancel the run", "run trial"),
    _command("fork.fork", "Fork: keep the steps up to here, and let an agent go on", "trial"),
    _command("fork.bisect", "Bisect: find the step after which the agent stops recovering", "trial"),
    _command("fix.propose", "Propose a check edit from a check_wrong or acceptable label", "trial queue"),
    _command("fix.accept", "Accept: write the task's checks from this trial", "trial"),
    _command("fix.regrade", "Regrade the run by the edited suite", "run queue"),
    _command("plot", "Plot pass@k and pass^k", "run"),
    _command("zoom", "Zoom: fill the screen with this pane, or stop", _ALL),
    _command("marks", "What the marks mean", _ALL),
    _command("app.switch_theme", "Light or dark theme", _ALL),
    _command("app.rename", "Change the name that your decisions carry", _ALL),
]

MOVES: list[BindingType] = [
    Binding("down,j", "move(1)"),
    Binding("up,k", "move(-1)"),
    Binding("right,l", "sideways(1)"),
    Binding("left,h", "sideways(-1)"),
    Binding("pagedown", "page(1)"),
    Binding("pageup", "page(-1)"),
    Binding("home,g", "edge(-1)"),
    Binding("end,G", "edge(1)"),
]
"""The keys of every pane."""


def actions_of(place: str) -> list[Action]:
    return [action for action in ACTIONS if place in action.places.split()]


def bindings_of(place: str) -> list[BindingType]:
    keyed = [Binding(action.keys, action.name) for action in actions_of(place) if action.keys]
    return [*keyed, Binding("ctrl+c", "app.interrupt")]
