"""An edit to a suite file that leaves its comments, layout, line endings and encoding as they are."""

import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path

from recorder.errors import BadInput
from recorder.repair.yaml_edit import spliced
from recorder.state.codec import Json, dumps, loads
from recorder.state.values import same
from recorder.suite.loading import Needs, load_suite, suite_file, suite_from
from recorder.suite.model import Suite
from recorder.suite.yaml_reader import Document, parse_yaml


@dataclass(frozen=True, slots=True, repr=False)
class SuiteEdit:
    file: Path
    before: bytes
    after: bytes
    diff: str
    suite: Suite
    """What the file will say."""

    def write(self) -> None:
        """All at once, and only if the file is still as it was read."""
        target = self.file.resolve()
        try:
            with target.open("r+b") as stream:  # so that a read-only file is refused, not replaced
                if stream.read() != self.before:
                    raise BadInput("has changed since this edit was worked out; propose it again", self.file)
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".trialscope-") as folder:
                draft = Path(folder) / target.name
                draft.write_bytes(self.after)
                shutil.copymode(target, draft)
                os.replace(draft, target)
        except OSError as error:
            raise BadInput(f"cannot be written ({error.strerror})", self.file) from None


class SuiteText:
    """A suite both as it is written and as it is understood."""

    def __init__(self, file: Path, needs: Needs = "tasks") -> None:
        file = suite_file(file)
        self.file, self.suite = file, load_suite(file, needs)
        self._bytes = file.read_bytes()
        self._encoding = json.detect_encoding(self._bytes)
        self._text = self._bytes.decode(self._encoding)
        self._document = self._parsed(self._text)

    def draft(self) -> dict[str, Json]:
        """A copy of what is written, to change and give to `edit`."""
        draft: dict[str, Json] = loads(dumps(self._document.value))
        return draft

    def task_in(self, draft: dict[str, Json], task_id: str) -> dict[str, Json]:
        """A task that the environment supplies gets an entry of its id."""
        if row := next((task.row for task in self.suite.tasks if task.id == task_id), None):
            cause = f"task {task_id} comes from this row, and shares its checks with the other rows"
            raise BadInput(
                f"{cause}; change the row, or its `from` entry in {self.file.name}", row.file, row.line
            )
        tasks: list[dict[str, Json]] = draft.setdefault("tasks", [])
        for index, task in enumerate(tasks):
            if "from" not in task and task_id in (task["id"], self._document.source(("tasks", index, "id"))):
                return task
        tasks.append({"id": task_id})
        return tasks[-1]

    def edit(self, draft: dict[str, Json]) -> SuiteEdit:
        as_json = self.file.suffix.lower() == ".json"
        text = spliced(self._text, self._document.value, draft, as_json=as_json)
        try:
            document = self._parsed(text)
        except BadInput:
            document = None
        old, new = (_plain(each).rstrip("\n").split("\n") for each in (self._text, text))
        diff = "\n".join(list(unified_diff(old, new, n=1, lineterm=""))[2:])
        if document is None or not same(document.value, draft):
            cause = "this edit would change more than it should, as under a YAML anchor, so make it by hand"
            raise BadInput(f"{cause}:\n{diff}", self.file)
        return SuiteEdit(self.file, self._bytes, self._encoded(text), diff, suite_from(document))

    def _encoded(self, text: str) -> bytes:
        if self._text.encode(self._encoding) == self._bytes:
            return text.encode(self._encoding)
        return f"\ufeff{text}".encode(f"{self._encoding}-be")  # Python would write its own byte order

    def _parsed(self, text: str) -> Document:
        return parse_yaml(_plain(text), self.file)


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
