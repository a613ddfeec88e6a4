"""Every action, once. Key bindings, the footer, the help and the command palette all come from here."""

from typing import NamedTuple

from textual.binding import Binding, BindingType


class Action(NamedTuple):
    keys: str
    name: str
    """An `action_` method with its arguments: the screen's own, or after a dot the app's or a shared one."""
    help: str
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
    def shown_keys(self) -> list[str]:
        return [_KEY_NAMES.get(key, key) for key in self.keys.split(",")]


_KEY_NAMES = {
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "escape": "esc",
    "question_mark": "?",
    "slash": "/",
    "colon": ":",
    "at": "@",
    "left_square_bracket": "[",
    "right_square_bracket": "]",
}
_ALL = "runs run trial conversation calls queue disputes side_by_side escalations"
_OPENS = "runs run calls queue disputes side_by_side escalations"
_LABELS = "run trial queue disputes"


def _label(key: str, name: str, meaning: str, footer: str = "") -> Action:
    return Action(key, f"review.label('{name}')", f"Label {name}: {meaning}", _LABELS, footer)


SECTIONS: dict[str, list[Action]] = {
    "Watch": [
        Action("A", "steer.answer", "Approve or refuse a held call", "run trial", "answer call"),
        Action("f", "follow", "Follow the running trial, or stay in place", "trial", "follow"),
        Action("f", "follow", "Keep the cursor on the newest conversation", "run", "follow"),
        Action("p", "steer.pause", "Pause the run", "run trial", "pause"),
        Action("p", "steer.go_on", "Continue the paused run", "run trial", "continue"),
        Action("B", "steer.breakpoint", "Set or clear a breakpoint on a tool", "run trial", "break"),
        Action("X", "steer.cancel_run", "Cancel the run", "run trial"),
    ],
    "Look": [
        Action("enter", "open", "Open what is selected", _OPENS, "open"),
        Action("n", "next(1)", "Next failed trial", "run", "next failure"),
        Action("N", "next(-1)", "Previous failed trial", "run"),
        Action("right", "step(1)", "Next step", "trial", "step"),
        Action("left", "step(-1)", "Previous step", "trial"),
        Action("x", "why", "Why it failed: go to the evidence, or back", "trial"),
        Action("m", "conversation", "Read the conversation, with the policy beside it", "trial", "messages"),
        Action("s", "policy", "Switch between the conversation and the policy", "conversation", "policy"),
        Action("slash", "search", "Search messages, results and the policy", "conversation", "search"),
        Action("n", "next(1)", "Next match", "conversation", "next match"),
        Action("N", "next(-1)", "Previous match", "conversation"),
        Action("enter", "open", "Read the selected event in full", "conversation", "read all"),
        Action("n", "next(1)", "Next discrepancy, or next match of a search", "trial", "next"),
        Action("N", "next(-1)", "Previous discrepancy or match", "trial"),
        Action("n", "next(1)", "Next call that differs", "calls", "next difference"),
        Action("N", "next(-1)", "Previous call that differs", "calls"),
        Action("b", "blame", "Jump to the call that wrote the selected field", "trial", "blame"),
        Action("c", "calls", "Compare calls with a passing repeat or the reference", "trial", "compare"),
        Action("c", "other_side", "Compare with the next repeat or the reference", "calls", "other side"),
        Action("Q", "queue", "Queue: failures grouped by cause", "run", "queue"),
        Action("t", "by_tag", "A row for each tag", "side_by_side", "tags"),
        Action("t", "by_task", "A row for each task", "side_by_side", "tasks"),
        Action("slash", "filter.edit", "Filter trials by text, tool, tag, why and more", "run", "filter"),
        Action("space", "mark", "Mark the run for the table of runs, or unmark it", "runs", "mark"),
        Action("V", "side_by_side", "Runs side by side: tasks or tags by runs", "runs", "side by side"),
        Action("1", "tab('step')", "State: what this step changed", "trial"),
        Action("2", "tab('expected')", "State: against the expected one, and what is left to do", "trial"),
        Action("3", "tab('initial')", "State: all changes since the start", "trial"),
        Action("4", "tab('tree')", "State: the whole of it, as a tree", "trial"),
        Action("enter", "open", "Read the selected event in full, or unfold the tree", "trial"),
    ],
    "Review": [
        Action("R", "review.rule", "Rule on the trial: pass or fail, and why", "disputes", "rule"),
        Action("space", "unreviewed", "Next group to decide, or next trial of this one", "queue", "next"),
        Action("space", "unreviewed", "Next open dispute", "disputes", "next"),
        Action("e", "review.escalate", "Escalate: open or join this cause's escalation", _LABELS, "escalate"),
        Action("L", "review.label_form", "Label with a severity, a note or your own word", _LABELS, "label"),
        Action("b", "by_why", "Group the failures by why they happened", "queue", "why"),
        Action("b", "by_path", "Group the failures by their wrong path", "queue", "path"),
        Action("space", "unreviewed", "Go to the next unreviewed failure", "run trial", "unreviewed"),
        _label("a", "agent_error", "the agent did it wrong", "agent error"),
        _label("w", "check_wrong", "the check is at fault", "check wrong"),
        _label("v", "environment_fault", "a tool or its data failed"),
        _label("o", "acceptable", "not as expected, but fine"),
        Action("t", "scope", "Aim labels at the discrepancy, the step or the trial", "trial"),
        Action("u", "review.undo", "Undo your last label, ruling or escalation", _LABELS, "undo"),
        Action("R", "review.rule", "Rule on the trial: pass or fail, and why", "run trial queue"),
        Action("M", "filter.not_mine", "Only failures that I have not reviewed, or all again", "run queue"),
        Action("I", "review.escalations", "Escalations: owners, status and rates", _LABELS, "escalations"),
        Action("I", "escalations", "Escalations: owners, status and rates", "runs", "escalations"),
        Action("D", "review.disputes", "Disputes, review progress and agreement", "run queue", "disputes"),
        Action("a", "assign", "Assign it; change its title or severity; add a note", "escalations", "assign"),
        Action("f", "fix", "Mark it as fixed", "escalations", "fixed"),
        Action("d", "set_aside", "Dismiss it: nobody need act", "escalations", "dismiss"),
        Action("o", "reopen", "Open it again", "escalations", "reopen"),
        Action("x", "take_out", "Take a trial out of it", "escalations", "take out"),
        Action("u", "undo", "Undo your last label, ruling or escalation", "escalations", "undo"),
    ],
    "Find": [
        Action("slash", "filter.edit", "Filter trials, here and in the run", "queue disputes", "filter"),
        Action("slash", "search", "Search the timeline, or the tree if it is shown", "trial", "search"),
        Action("H", "history", "History of the selected path", "trial", "history"),
        Action("right_square_bracket", "neighbour(1)", "Next trial", "trial"),
        Action("left_square_bracket", "neighbour(-1)", "Previous trial", "trial"),
        Action("O", "values", "Open the selected field's values whole, to read or copy", "trial"),
        Action("y", "copy_value", "Copy the selected value", "trial", "copy"),
        Action("Y", "copy_id", "Copy the trial's id", _LABELS),
        Action(
            "U", "app.copy_link", "Copy a link or a command that opens this place", f"{_LABELS} escalations"
        ),
        Action("r", "runs", "List the runs", "run", "runs"),
    ],
    "Fix": [
        Action("F", "fork.fork", "Fork: keep the steps up to here, and let an agent go on", "trial", "fork"),
        Action(
            "S",
            "fork.bisect",
            "Bisect: find the step after which the agent stops recovering",
            "trial",
            "bisect",
        ),
        Action(
            "P",
            "fix.propose",
            "Propose a check edit from a check_wrong or acceptable label",
            "trial queue disputes",
        ),
        Action("W", "fix.accept", "Write the task's checks from this trial", "trial"),
        Action("E", "fix.regrade", "Regrade the run by the edited suite", "run queue disputes", "regrade"),
        Action("V", "side_by_side", "This suite's latest runs side by side", "run", "side by side"),
        Action("C", "compare", "Compare with another run, task by task", "run runs", "compare runs"),
    ],
    "Move": [
        Action("down,j", "move(1)", "Down", "pane"),
        Action("up,k", "move(-1)", "Up", "pane"),
        Action("right,l", "sideways(1)", "Next repeat or step; unfold", "pane"),
        Action("left,h", "sideways(-1)", "Previous repeat or step; fold", "pane"),
        Action("pagedown,ctrl+d", "page(1)", "A page down", "pane"),
        Action("pageup,ctrl+u", "page(-1)", "A page up", "pane"),
        Action("home,g", "edge(-1)", "To the top", "pane"),
        Action("end,G", "edge(1)", "To the bottom", "pane"),
        Action("tab", "app.focus_next", "Next pane", _ALL, "pane"),
        Action("z", "zoom", "Fill the screen with this pane, or stop", _ALL, "zoom"),
        Action("escape", "back", "Back, or clear the search", _ALL, "back"),
    ],
    "General": [
        Action("question_mark", "help", "Help", _ALL, "help"),
        Action("colon,ctrl+p", "app.command_palette", "Command palette", _ALL, "commands"),
        Action("T", "app.switch_theme", "Light or dark theme", _ALL),
        Action("at", "app.rename", "Change the name that your labels carry", _ALL),
        Action("q", "app.quit", "Quit. A run that is recording goes on", _ALL, "quit"),
        Action("ctrl+c", "app.interrupt", "Quit; in a browser, copy what is selected", _ALL),
    ],
}


def actions_of(*places: str) -> list[Action]:
    every = (action for section in SECTIONS.values() for action in section)
    return [action for action in every if not set(places).isdisjoint(action.places.split())]


def bindings_of(place: str) -> list[BindingType]:
    return [Binding(action.keys, action.name, action.help, show=False) for action in actions_of(place)]
