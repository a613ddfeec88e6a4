"""`view --web`, in a real Chromium."""

import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import pytest

from inspector.actions import actions_of
from recorder.store.database import Store
from recorder.store.runs import list_runs
from tests.browser import chromium
from tests.inspector.driver import PATIENCE_SECONDS

pytestmark = pytest.mark.slow

_OUTPUT = re.compile(r"\x1b\[(\d+);(\d+)H|\x1b\[[0-9;?$]*[a-zA-Z]|\x1b\].*?\x07|(\r?\n)|([^\x1b])", re.DOTALL)


class Tab:
    """The page draws on a canvas, so its text is read from what the server sends it."""

    def __init__(self, page):
        self.page, self._socket, self._cells = page, None, {}
        page.on("websocket", self._follow)

    def _follow(self, socket):
        """Each load of the page has an inspector of its own, which draws from nothing."""
        self._socket, self._cells, self._cursor = socket, {}, (0, 0)
        socket.on("framereceived", lambda frame: self._socket is socket and self._draw(frame))

    def open(self, link):
        self._socket, self._cells = None, {}
        self.page.goto(link, wait_until="commit")

    def reload(self):
        self._socket, self._cells = None, {}
        self.page.reload(wait_until="commit")

    def _draw(self, frame):
        row, column = self._cursor
        for y, x, newline, letter in _OUTPUT.findall(frame.decode() if isinstance(frame, bytes) else ""):
            if y or newline:
                row, column = (int(y) - 1, int(x) - 1) if y else (row + 1, 0)
            elif letter:
                self._cells[row, column] = letter
                column += 1
        self._cursor = row, column

    @property
    def lines(self):
        cells = self._cells
        rows, columns = (1 + max((cell[axis] for cell in cells), default=0) for axis in (0, 1))
        return ["".join(cells.get((y, x), " ") for x in range(columns)) for y in range(rows)]

    def waits_until(self, holds, *others):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not holds():
            assert time.monotonic() < deadline, "\n".join(
                line for tab in (self, *others) for line in (tab.page.url, *tab.lines)
            )
            self.page.wait_for_timeout(100)

    def sees(self, text):
        self.waits_until(lambda: text in " ".join(" ".join(self.lines).split()))

    def place_of(self, text, after=0):
        """In pixels: the middle of its first cell, or of the one so many cells further.

        Text that starts with a space is a hint of the footer, so it is looked for from the bottom.
        """
        self.sees(text.strip())
        lines, box = self.lines, self.page.locator(".xterm-screen").bounding_box()
        row = [row for row, line in enumerate(lines) if text in line][-1 if text[0] == " " else 0]
        x, y = (lines[row].index(text) + after + 0.5) / len(lines[0]), (row + 0.5) / len(lines)
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def click_on(self, text):
        self.page.mouse.click(*self.place_of(text))

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def is_at(self, query):
        """The address may say more than the link did."""
        wanted = dict(parse_qsl(query)).items()
        self.waits_until(lambda: dict(parse_qsl(urlsplit(self.page.url).query)).items() >= wanted)

    def rest(self):
        """Waits until nothing more is drawn, for longer than the two clicks of a double-click may take."""
        shown = None
        while shown != (shown := self.lines):
            self.page.wait_for_timeout(550)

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

    def visit(address, width=1100):
        size = {"width": width, "height": 620}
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
        tab.sees("Failures by why")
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
        tab.page.mouse.move(*tab.place_of("Failures by why", -0.4))
        tab.page.mouse.down()
        tab.page.mouse.move(*tab.place_of("Failures by why", len("Failures") - 0.4))
        tab.page.mouse.up()
        tab.page.keyboard.up("Shift")
        tab.press("Control+c")
        tab.has_copied("Failures")

        tab.page.evaluate("navigator.clipboard.writeText('one line\\nand another')")
        tab.click_on("L label")
        tab.sees("What should the next person know?")
        tab.press("ArrowRight", "Control+v")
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


@pytest.mark.timeout(600)
def test_each_kind_of_link_opens_its_place_and_stays_in_the_address_bar(visit, store, cli):
    trial = cli.json("show", "helpdesk/late-parcel/1")
    here, found = f"trial={trial['id']}", trial["discrepancies"][0]["id"]
    other = cli.json("show", "helpdesk/merge-duplicates/2")["id"]
    cli("label", trial["id"], "--as", "acceptable")
    for failure in ("late-parcel/1", "reassign/2"):
        cli("escalate", f"helpdesk/{failure}", "--by", "why", "--title", f"As in {failure}")
    with Store(store) as opened:
        runs = ",".join(f"{run.id}.1" for run in reversed(list_runs(opened)))
    places = {
        f"{here}&step=2": "▌ 2 get_customer",
        f"{here}&message=0": "▌ user",
        f"{here}&discrepancy={found}": "labels go to wrong /tickets",
        f"{here}&screen=conversation": "› conversation",
        f"{here}&screen=calls": "› calls",
        "run=shop&filter=verdict:fail": "/ verdict:fail",
        f"run=helpdesk&screen=queue&by=path&at={other}": "Failures by path",
        "run=helpdesk&screen=disputes": "▌1 ≠ disputed",
        "run=helpdesk&screen=escalations&escalation=2": "Escalation 2",
        f"run=helpdesk&screen=compare&runs={runs}": "2 runs side by side",
    }
    with served(store, "--reviewer", "ann") as (_, address):
        tab = visit("about:blank")
        for query, shown in places.items():
            tab.open(f"{address}/?{query}&stale=1")
            tab.sees(shown)
            tab.waits_until(lambda: "stale" not in tab.page.url)  # The inspector has said where it is.
            tab.is_at(query)
        tab.reload()
        tab.sees(shown)


@pytest.mark.timeout(300)
def test_back_and_forward_move_between_screens_and_each_tab_keeps_its_name(visit, store):
    with served(store, "--reviewer", "ann") as (_, address):
        tab = visit(address)
        tab.sees("9 failed ann")
        tab.press("Q")
        tab.is_at("screen=queue")
        tab.press("ArrowDown", "Enter")
        tab.sees("Timeline")
        tab.waits_until(lambda: "trial=" in tab.page.url)
        second = Tab(tab.page.context.new_page())
        second.open(f"{address}/?reviewer=bob")
        second.sees("9 failed bob")

        tab.page.go_back(wait_until="commit")
        tab.sees("helpdesk › queue")
        tab.sees("▌2 set_status")
        assert tab.lines[0].split()[-1] == "ann"
        tab.page.go_forward(wait_until="commit")
        tab.sees("Timeline")
        second.reload()
        second.sees("9 failed bob")


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("place", "keys"), [("run", []), ("queue", ["Q"]), ("trial", ["Enter"]), ("escalations", ["I"])]
)
def test_a_double_click_on_each_button_does_what_its_key_does_once(visit, store, cli, place, keys):
    """On two copies of a store, one person double-clicks and one presses keys. Both must see the same."""
    cli("escalate", "helpdesk/reassign/2", "--by", "why")
    copy = shutil.copy(store, "copy.db")
    key_names = {"enter": "Enter", "esc": "Escape", "space": " ", "tab": "Tab"}

    def seen(tab):
        return re.sub(r"\d\d:\d\d", "", "\n".join(tab.lines[1:]))  # A notice passes through the first line.

    def both(act):
        for tab in (mouse, keyboard):
            act(tab)

    @contextmanager
    def settling():
        """An action may change no text, as when the focus moves, so a change is waited for only so long."""
        before = {tab: tab.lines for tab in (mouse, keyboard)}
        yield
        deadline = time.monotonic() + PATIENCE_SECONDS / 12
        both(lambda tab: tab.waits_until(lambda: tab.lines != before[tab] or time.monotonic() > deadline))
        keyboard.rest()
        mouse.waits_until(lambda: seen(mouse) == seen(keyboard), keyboard)

    def use(button, key):
        with settling():
            mouse.page.mouse.dblclick(*mouse.place_of(button, 2))
            keyboard.press(key)

    def press(*keys):
        with settling():
            both(lambda tab: tab.press(*keys))

    with served(store, "--reviewer", "ann") as (_, one), served(copy, "--reviewer", "ann") as (_, other):
        mouse, keyboard = visit(one, width=2100), visit(other, width=2100)
        both(lambda tab: tab.sees("5 new, 1 known"))
        if keys:
            press(*keys)
        home, used = keyboard.page.title(), []
        for action in sorted(actions_of(place), key=lambda each: each.name == "back"):
            key, button = (
                key_names.get(action.shown_key, action.shown_key),
                f"{action.shown_key} {action.footer} ",
            )
            if not action.footer or f" {button}" not in f"{mouse.lines[-1]} ":
                continue
            used.append(action.shown_key)
            use(f" {button}", key)
            if submit := re.search(r"\[ (?!Choose|All)[\w ]+ · enter", seen(mouse)):
                use("[ Close", "Escape")
                press(key)
                if "←→ choose" in seen(mouse):
                    press("ArrowRight")
                use(submit[0], "Enter")
                both(lambda tab: tab.waits_until(lambda: "Working" not in seen(tab)))
            if "[ Close" in seen(mouse):
                use("[ Close", "Escape")
            elif action.name != "back" and (keyboard.page.title() != home or action.name == "find"):
                press("Escape")
        assert {"enter", ":", "?"} < set(used) and len(used) >= 7

    def decided(*store):
        labels = [(each["trial"], each["label"]) for each in cli.json("labels", "--history", *store)]
        histories = [
            cli.json("escalations", each["id"], *store)["history"] for each in cli.json("escalations", *store)
        ]
        return labels, [[event["event"] for event in history] for history in histories]

    assert decided() == decided("--store", copy) != ([], [["opened"]])
