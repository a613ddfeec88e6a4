"""Why a trial failed, its conversation, and values that are large."""

import asyncio
import json
import re

import pytest

from inspector.drawing.lines import plain
from inspector.drawing.markdown import markdown_lines
from inspector.drawing.values import outline
from inspector.models.matching import holds
from tests.diagnosis import library
from tests.diagnosis.library import BRANCHES, DROP_OFF, LOAN, MEMBER, RENEW, call, say
from tests.inspector.driver import inspecting

HARBOUR = call("book_drop_off", loan="L-12", branch="B-21")


def marked(user):
    """What is shown as a match: the only text on a ground of the warning colour."""
    warning = user.app.current_theme.warning.lower()
    strips = user.app.screen._compositor.render_strips()
    grounds = ((s.text, s.style and s.style.bgcolor) for strip in strips for s in strip)
    return [text for text, ground in grounds if ground and ground.name.lower() == warning]


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_enter_on_a_line_of_why_goes_to_the_value(cli, tmp_path, size):
    await library.record_async(cli, tmp_path, [MEMBER, BRANCHES, HARBOUR], reference=[DROP_OFF])
    async with inspecting(tmp_path / "trialscope.db", "library/t/1", size) as user:
        await user.sees("Why: The agent had seen the right value", "▌ 3 book_drop_off")
        await user.press("2", "down", "down", "enter")
        await user.sees("▌ 2 find_branches")
        await user.waits_until(lambda: marked(user) == ["B-22"])


async def test_a_trial_with_no_blamed_call_opens_on_its_cause(cli, tmp_path):
    script = [LOAN, say("Unfortunately I cannot renew it."), say("Goodbye.")]
    await library.record_async(cli, tmp_path, script, reference=[RENEW], user={"turns": ["Oh."]})
    async with inspecting(tmp_path / "trialscope.db", "library/t/1", (80, 24)) as user:
        await user.sees("▌ agent Unfortunately", "thin evidence")


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_the_conversation_is_read_whole_and_searched(cli, tmp_path, size):
    long = (
        "## Your loans\n\n- **Persuasion** is [due](http://example.com) [@click=app.quit]soon[/]\n\n"
        + "Filler. " * 900
    )
    script = [BRANCHES, say(long + "The *needle* is here.")]
    await library.record_async(cli, tmp_path, script, reference=[RENEW])
    async with inspecting(tmp_path / "trialscope.db", "library/t/1", size) as user:
        await user.sees("Timeline")
        await user.press("m")
        await user.sees("• Persuasion is [due](http://example.com) [@click=app.quit]soon[/]", gone=["**"])
        await user.press("home")
        await user.sees("id name", "0 B-21 Harbour")
        for wanted, shown in (
            ("the needle is", "The needle is"),
            ("LIBRARY'S DESK", "library's desk"),
            ("hillside", "Hillside"),
        ):
            await user.press("slash")
            await user.enter(wanted)
            await user.waits_until(
                lambda shown=shown: "".join(marked(user)).replace(" ", "") == shown.replace(" ", "")
            )
        await user.press("escape", "escape")
        await user.sees("▌ 1 find_branches")


async def test_the_timelines_search_shows_a_phrase_of_the_system_prompt(store):
    async with inspecting(store, "helpdesk/late-parcel/1", (80, 24)) as user:
        await user.sees("Timeline")
        await user.press("slash")
        await user.enter("the older stays open")
        await user.waits_until(lambda: " ".join(marked(user)) == "the older stays open")


async def test_a_long_expected_value_opens_and_copies_whole(cli, tmp_path):
    text = " ".join(f"word{number}" for number in range(300))
    await library.record_async(cli, tmp_path, [LOAN], expect={"/loans/L-12/remark": text})
    async with inspecting(tmp_path / "trialscope.db", "library/t/1") as user:
        await user.sees("O opens it whole", gone=["word299"])
        await user.press("1")
        await user.command("copy value")
        assert user.app.clipboard == text
        await user.press("O")
        await user.sees("word299")


async def test_a_result_that_differs_on_replay_is_a_diff(cli, tmp_path):
    library.write_suite(tmp_path, expect={})
    logged = library.STATE["loans"]["L-12"] | {"weeks": 9}
    asked = {"id": "c", "type": "function", "function": {"name": "get_loan", "arguments": '{"loan": "L-12"}'}}
    messages = [
        {"role": "user", "content": "I am M-1. Please see to my books."},
        {"role": "assistant", "tool_calls": [asked]},
        {"role": "tool", "tool_call_id": "c", "content": json.dumps(logged)},
    ]
    (tmp_path / "log.json").write_text(json.dumps(messages))
    await asyncio.to_thread(cli, "import", "log.json", "--suite", "suite.yaml")
    async with inspecting(tmp_path / "trialscope.db", "log/t/1", (160, 48)) as user:
        await user.sees("…/weeks", "logged 9 replayed 3")
        assert user.screen.count('title: "Persuasion"') == 1


@pytest.mark.parametrize("width", [24, 70])
def test_markdown_and_tables_lose_no_word(width):
    text = "# One\n1. two\n   - three `four`\n\n> five\n\n"
    text += "| six | seven |\n|--|--|\n| eight | nine |\n\n```\nten\n```\n"
    text += "[eleven]: http://twelve\n<b>thirteen</b>\n\n" + ">" * 30 + " fourteen"
    for source in (text, text.rpartition("\n\n")[0]):
        drawn = "".join(map(plain, markdown_lines(source, width)))
        assert [word for word in re.findall("[A-Za-z]{3,}", source) if not holds(drawn, word)] == []
    records = [{"name": f"name{n}", "inner": {"size": 1000 + n}, "text": "long " * n * 3} for n in range(6)]
    for value in (records[:2], records):
        lines = list(map(plain, outline(value, width, 2, tables=True)))
        assert max(map(len, lines)) <= width
        assert all(
            holds("".join(lines), str(leaf)) for r in value for leaf in (r["name"], r["inner"]["size"])
        )
        assert "".join(lines).count("long") == sum(r["text"].count("long") for r in value)
