"""The least Textual app with a table, to measure the inspector beside."""

from textual.app import App, ComposeResult
from textual.widgets import DataTable


class Bare(App[None]):
    def compose(self) -> ComposeResult:
        yield DataTable[str](cursor_type="row")

    def on_mount(self) -> None:
        table = self.query_one(DataTable)
        table.add_columns("task", "verdict")
        table.add_rows((f"row {number}", "pass") for number in range(30))


Bare().run()
