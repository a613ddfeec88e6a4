"""A run's trials: as tasks by their repeats, or for `watch` as a list of conversations."""

from typing import NamedTuple

from rich.cells import cell_len

from inspector.drawing.lines import Line, Span, clip, cut_in_middle, pad, prose, spread
from inspector.drawing.marks import HELD, SUSPECT, WAITING, review_mark, verdict_mark
from inspector.drawing.run import group_spans
from inspector.models.live_run import LiveRun
from inspector.widgets.canvas import Painted
from inspector.widgets.pane import Pane, RowList
from recorder.records.runs import TrialSummary
from recorder.text import counted

_LONGEST_NAME = 32


class _Shape(NamedTuple):
    name: int
    cell: int
    score: int
    repeats: int
    """How many repeats fit beside each other."""
    rows: int
    columns: int

    @property
    def column(self) -> int:
        return self.name + 1 + self.cell * self.repeats + self.score


class Grid(Pane):
    """The tasks by their repeats. Tasks flow into as many columns as it takes to show them all."""

    def __init__(self, live_run: LiveRun) -> None:
        super().__init__("Trials", "grid")
        self._live_run = live_run
        self._chosen, self._repeat = 0, 1
        self._listed: list[str] = []
        self._shape = _Shape(1, 1, 1, 1, 1, 1)
        self._revealed: tuple[int, _Shape] | None = None

    @property
    def trial(self) -> TrialSummary | None:
        tasks = self._live_run.tasks
        return self._live_run.at(tasks[self._chosen], self._repeat) if self._chosen < len(tasks) else None

    def select(self, trial: TrialSummary | None) -> None:
        self.renew()
        if trial and trial.task in self._live_run.tasks:
            self._place(self._live_run.tasks.index(trial.task), trial.repeat)

    def renew(self) -> None:
        """The chosen task stays so, as a filter takes others in or out."""
        tasks = self._live_run.tasks
        if tasks is not self._listed:
            chosen, self._listed = self._listed[self._chosen : self._chosen + 1], tasks
            self._chosen = tasks.index(chosen[0]) if chosen and chosen[0] in tasks else self._chosen
            self.styles.height = max(len(tasks), 2) + 2

    def count(self) -> int:
        return self._shape.rows

    def line(self, row: int) -> Line:
        shape, tasks = self._shape, self._live_run.tasks
        line = [span for place in range(row, len(tasks), shape.rows) for span in self._task_spans(place)]
        spare = self.text_width - shape.column
        if shape.columns == 1 and spare > 16 and (group := self._live_run.group_of.get(tasks[row])):
            line += [(text, "muted") for text, _ in group_spans(group, spare)]
        return clip(line, self.text_width + 1)

    def paint(self) -> list[Painted]:
        if not self._live_run.tasks:
            words = (
                "No trial matches. Press esc to clear the filter." if self._live_run.query else "No tasks."
            )
            return [Painted([(" ", ""), *line]) for line in prose(words, self.text_width)]
        self._chosen = min(self._chosen, len(self._live_run.tasks) - 1)
        self._shape = self._fitting_shape()
        if self._revealed != (self._chosen, self._shape):
            self._revealed = self._chosen, self._shape
            row = self._chosen % self._shape.rows
            self.reveal(range(row, row + 1), 2)
        return super().paint()

    def pick(self, row: int, column: int) -> None:
        shape = self._shape
        block, within = divmod(max(column, 0), shape.column)
        cell = min(max(within - shape.name - 1, 0) // shape.cell, shape.repeats - 1)
        self._place(min(block, shape.columns - 1) * shape.rows + row, self._first_repeat() + cell)
        self._revealed = self._chosen, shape  # the cell stays under the mouse

    def action_move(self, by: int) -> None:
        self._place(self._chosen + by, self._repeat)

    def action_edge(self, by: int) -> None:
        self.action_move(by * len(self._live_run.tasks))

    def action_sideways(self, by: int) -> None:
        repeats, beside = self._live_run.run.repeats, self._chosen + by * self._shape.rows
        if 1 <= self._repeat + by <= repeats:
            self._place(self._chosen, self._repeat + by)
        elif 0 <= beside < len(self._live_run.tasks):
            self._place(beside, 1 if by > 0 else repeats)

    def _place(self, task: int, repeat: int) -> None:
        self._chosen, self._repeat = max(0, min(task, len(self._live_run.tasks) - 1)), repeat
        self.moved()

    def _fitting_shape(self) -> _Shape:
        tasks, repeats, width = self._live_run.tasks, max(self._live_run.run.repeats, 1), self.text_width + 1
        name = min(cell_len(max(tasks, key=len)), _LONGEST_NAME, max(width // 3, width - 3 * repeats - 9))
        score, wanted = len(f" {repeats}/{repeats}   "), -(-len(tasks) // self.size.height)
        room = width - name - 1 - score
        roomy = wanted * (name + 1 + 3 * repeats + score) <= width
        cell = 3 if roomy else max(1, min(2, room // repeats))
        shape = _Shape(name, cell, score, max(1, min(repeats, room // cell)), 1, 1)
        columns = max(1, min(width // shape.column, wanted))
        return shape._replace(rows=-(-len(tasks) // columns), columns=columns)

    def _first_repeat(self) -> int:
        return max(1, self._repeat - self._shape.repeats + 1)

    def _task_spans(self, place: int) -> Line:
        live_run, shape = self._live_run, self._shape
        task, first = live_run.tasks[place], self._first_repeat()
        name = cut_in_middle(task, shape.name), "accent bold" if place == self._chosen else ""
        line = [*pad([name], shape.name), (" ", "")]
        for repeat in range(first, first + shape.repeats):
            line += self._cell(live_run.at(task, repeat), (place, repeat) == (self._chosen, self._repeat))
        verdicts = [trial.verdict for trial in live_run.repeats_of(task) if not trial.steered]
        passed, scored = verdicts.count("pass"), verdicts.count("pass") + verdicts.count("fail")
        score = [(f" {passed}/{scored}" if scored else "", "muted")]
        return line + pad([*score, SUSPECT] if task in live_run.suspects else score, shape.score)

    def _cell(self, trial: TrialSummary | None, chosen: bool) -> Line:
        mark: Span = WAITING
        review, fill = (" ", ""), ""
        if trial and self._live_run.shows(trial):
            held = any(call.trial == trial.id for call in self._live_run.held)
            mark, review, fill = HELD if held else verdict_mark(trial), review_mark(trial), "tint"
        text = ((" " if self._shape.cell > 2 else "") + mark[0] + review[0])[: self._shape.cell]
        return [(text, f"{mark[1]} {'badge' if chosen else fill}")]


class Conversations(RowList[str]):
    """The conversations of a `watch` run, newest first."""

    def __init__(self, live_run: LiveRun) -> None:
        super().__init__("Conversations", self._row, "conversations")
        self._live_run = live_run
        self._listed: list[str] | None = None
        self.following = live_run.run.live
        """The cursor stays on the newest, until it is moved. Going to the top sets it there again."""

    @property
    def trial(self) -> TrialSummary | None:
        return self._live_run.at(self.item or "", 1)

    def select(self, trial: TrialSummary | None) -> None:
        self.renew()
        if trial and trial.task in self.items:
            self.go_to(self.items.index(trial.task))

    def go_to(self, index: int) -> None:
        self.following = False
        super().go_to(index)

    def action_edge(self, by: int) -> None:
        super().action_edge(by)
        self.following = by < 0 and self._live_run.run.live

    def renew(self) -> None:
        """As others arrive above it, the chosen conversation keeps its line on the screen."""
        live_run = self._live_run
        self.following &= live_run.run.live
        self.empty = (
            "No conversation matches. Press esc to clear the filter." if live_run.query else "None yet."
        )
        if self._listed is not live_run.tasks:
            self._listed, tasks = live_run.tasks, live_run.tasks[::-1]
            index = tasks.index(self.item) if not self.following and self.item in tasks else 0
            self.top = max(0, self.top + index - self.index)
            self.show(tasks, index)

    def _row(self, task: str, width: int) -> Line:
        live_run = self._live_run
        if (trial := live_run.at(task, 1)) is None:
            return [(f"   {task}", "muted")]
        held = any(call.trial == trial.id for call in live_run.held)
        line = [HELD if held else verdict_mark(trial), review_mark(trial), (" ", "")]
        if width > 56:
            line.append((f"{(trial.started or '')[11:19]} ", "muted"))
        line += pad([(task, "")], min(max(len(task), 18), width // 2) + 1)
        group = live_run.group_of.get(task)
        steps = [] if group or trial.verdict == "running" else [(counted(trial.steps, "step"), "muted")]
        return spread(line + (group_spans(group, width // 2) if group else []), steps, width)
