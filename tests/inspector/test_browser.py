"""`view --web`, in a real Chromium."""

import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from tests.browser import chromium
from tests.inspector.driver import PATIENCE_SECONDS

_OUTPUT = re.compile(r"\x1b\[(\d+);(\d+)H|\x1b\[[0-9;?$]*[a-zA-Z]|\x1b\].*?\x07|(\r?\n)|([^\x1b])", re.DOTALL)


class Tab:
    """The page draws on a canvas, so its text is read from what the server sends it."""

    def __init__(self, page):
        self.page, self._received = page, b""
        page.on("websocket", lambda socket: socket.on("framereceived", self._receive))

    def reload(self):
        self.page.reload(wait_until="commit")
        self._received = b""

    def _receive(self, frame):
        self._received += frame if isinstance(frame, bytes) else b""

    @property
    def lines(self):
        cells, row, column = {}, 0, 0
        for y, x, newline, letter in _OUTPUT.findall(self._received.decode(errors="replace")):
            if y or newline:
                row, column = (int(y) - 1, int(x) - 1) if y else (row + 1, 0)
            elif letter:
                cells[row, column] = letter
                column += 1
        rows, columns = (1 + max((cell[axis] for cell in cells), default=0) for axis in (0, 1))
        return ["".join(cells.get((y, x), " ") for x in range(columns)) for y in range(rows)]

    def waits_until(self, holds):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not holds():
            assert time.monotonic() < deadline, "\n".join([self.page.url, *self.lines])
            self.page.wait_for_timeout(100)

    def sees(self, text):
        self.waits_until(lambda: text in " ".join(" ".join(self.lines).split()))

    def place_of(self, text, after=0):
        """In pixels: the middle of its first cell, or of the one so many cells further."""
        self.sees(text)
        lines, box = self.lines, self.page.locator(".xterm-screen").bounding_box()
        row = next(row for row, line in enumerate(lines) if text in line)
        x, y = (lines[row].index(text) + after + 0.5) / len(lines[0]), (row + 0.5) / len(lines)
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def click_on(self, text):
        self.page.mouse.click(*self.place_of(text))

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def has_copied(self, text):
        self.waits_until(lambda: self.page.evaluate("navigator.clipboard.readText()") == text)


@contextmanager
def served(store, *options):
    command = [sys.executable, "-m", "inspector", "view", "--web", "--store", store, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            address = server.stdout.readline().split()[4]
            time.sleep(0.2)  # it prints just before it listens
            yield server, address
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Each visit is another person's browser."""
    people = []

    def visit(address):
        size = {"width": 1100, "height": 620}
        people.append(browser.new_context(viewport=size, permissions=["clipboard-read", "clipboard-write"]))
        tab = Tab(people[-1].new_page())
        tab.page.goto(address)
        return tab

    yield visit
    for person in people:
        person.close()


def test_focus_a_link_a_reload_a_double_click_the_clipboard_and_ctrl_c(visit, store, cli):
    trial = cli.json("show", "helpdesk/late-parcel/1")["id"]
    with served(store, "--reviewer", "ann") as (server, address):
        tab = visit(address)
        tab.sees("Failures by cause")
        tab.press("Enter", "ArrowLeft", "ArrowLeft")
        tab.sees("▌ 7 create_order")
        link = f"{address}/?trial={trial}&step=7"
        tab.waits_until(lambda: tab.page.url == link)
        assert tab.page.title() == "helpdesk › late-parcel #1 · trialscope"
        tab.press("U")
        tab.has_copied(link)

        tab.reload()
        tab.sees("▌ 7 create_order")
        tab.press("Escape")
        tab.page.mouse.dblclick(*tab.place_of("⊘"))
        tab.sees("helpdesk › change-email")

        tab.press("Escape")
        tab.page.keyboard.down("Shift")
        tab.page.mouse.move(*tab.place_of("Failures by cause", -0.4))
        tab.page.mouse.down()
        tab.page.mouse.move(*tab.place_of("Failures by cause", len("Failures") - 0.4))
        tab.page.mouse.up()
        tab.page.keyboard.up("Shift")
        tab.press("Control+c")
        tab.has_copied("Failures")

        tab.page.evaluate("navigator.clipboard.writeText('one line\\nand another')")
        tab.click_on("L label")
        tab.sees("What should the next person know?")
        tab.press("Control+v")
        tab.sees("one line↵and another")
        tab.click_on("[ Save")
        tab.sees("undoes it")
        (label,) = cli.json("labels")
        assert (label["reviewer"], label["note"]) == ("ann", "one line\nand another")
        tab.press("Control+c")
        tab.has_copied(label["trial"])

        server.send_signal(signal.SIGINT)
        assert server.communicate(timeout=10) == ("", None)  # it used to wait for the tab, for 27 s
        tab.page.get_by_text("The inspector has closed.").wait_for()


def test_two_reviewers_each_label_under_a_name_of_their_own(visit, store, cli):
    with served(store, "--reviewer", "ann") as (_, address):
        ann = visit(address)
        ann.sees("9 failed ann")
        ann.press("a")
        ann.sees("undoes it")
        bob = visit(f"{address}/?trial=helpdesk/late-parcel/1&step=2")
        bob.sees("no name")
        bob.sees("▌ 2 get_customer")
        bob.press("v")
        bob.page.keyboard.type("bob\n")
        bob.sees("undoes it")
        bob.waits_until(lambda: "bob" in bob.page.evaluate("localStorage.trialscope || ''"))
        bob.reload()
        bob.waits_until(lambda: bob.lines[0].split()[-1:] == ["bob"])
        given = {label["reviewer"]: label["label"] for label in cli.json("labels")}
        assert given == {"ann": "agent_error", "bob": "environment_fault"}

        for query, problem in {
            "trial=helpdesk/late-parcel/1&step=99": "has no step 99",
            "trial=helpdesk/late-parcel/1&step=x": "must be a whole number",
            f"run={store}": "no run",
        }.items():
            refused = bob.page.request.get(f"{address}/?{query}")
            assert refused.status == 404 and problem in refused.text()
