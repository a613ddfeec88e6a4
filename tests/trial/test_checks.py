"""Python checks and the model-judged rubric."""

import pytest

from recorder.trial import python_checks
from tests.model_server import Answer, Fault, ModelServer
from tests.trial.shop import ORDER, kinds, notes

BYE = {"say": "Bye."}


def with_check(shop, source, **task):
    (shop.folder / "checks.py").write_text(source)
    shop.write(checks=["checks.py:check"], **task)


@pytest.mark.parametrize(
    ("source", "complaints"),
    [
        ("def check(a, b, c): return not a['orders'] and len(b['orders']) == len(c) == 1", []),
        (
            "def check(replies, steps=None): assert replies == ['Bye.'] and steps[0]['result']['id']",
            [],
        ),
        ("def check(final): final['orders'].clear()", []),
        ("def check(final): assert not final['orders'], 'an order is left'", ["an order is left"]),
        ("def check(): return False", ["it does not hold"]),
        ("def check(): return ['one', 'two']", ["one", "two"]),
    ],
)
def test_a_check_holds_or_says_what_is_wrong(shop, source, complaints):
    with_check(shop, source)
    trial = shop.script(ORDER, BYE)
    assert [(found["kind"], found["actual"]) for found in trial["discrepancies"]] == [
        ("check", text) for text in complaints
    ]
    assert trial["verdict"] == ("fail" if complaints else "pass")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("final['nope']", "crashed at checks.py, line 2: KeyError"),
        ("next(iter([]))", "crashed at checks.py, line 2: StopIteration"),
        ("raise SystemExit(0)", "crashed"),
        ("return 1", "must return"),
        ("__import__('time').sleep(5)", "did not finish"),
    ],
)
def test_a_check_that_breaks_is_an_error(shop, monkeypatch, body, cause):
    if "sleep" in body:
        monkeypatch.setattr(python_checks, "CHECK_SECONDS", 0.05)
    with_check(shop, f"def check(final):\n    {body}")
    trial = shop.script(ORDER, code=1)
    assert trial["verdict"] == "error" and cause in trial["error"]


def test_a_broken_check_does_not_hide_a_forbidden_change(shop):
    with_check(shop, "def check(): 1 / 0", forbid=["/owner"])
    assert kinds(shop.script({"tool": "set_owner", "args": {"name": "lee"}})) == ["forbidden"]


@pytest.mark.parametrize(
    "parameters", ["state", "final, log", "*, final", "a, b, c, d, e", "x=1, final=None"]
)
def test_a_check_that_could_get_the_wrong_state_is_refused(shop, parameters):
    with_check(shop, f"def check({parameters}): pass")
    assert (
        "checks.py: check: name its" in shop.cli("run", "suite.yaml", "--model", "scripted/noop", code=2).err
    )


def judged(shop, answers, code=0):
    shop.write(rubric=["It is polite.", "It gives a date."])
    with ModelServer(answers) as shop.judge:
        flags = (
            "--judge-model",
            "openai/scripted-server",
            "--judge-base-url",
            shop.judge.url,
            "--retries",
            0,
        )
        return shop.script(ORDER, BYE, flags=flags, code=code)


def test_what_a_rubric_finds_is_shown_as_model_judged(shop):
    trial = judged(shop, [Answer("Nothing FAILS here.\nHOLDS"), Answer("No date is given.\n**FAILS**")])
    [found] = trial["discrepancies"]
    assert (found["expected"], found["actual"]) == ("It gives a date.", "model-judged: No date is given.")
    assert "Bye." in shop.judge.requests[0].prompt and shop.cli.json("queue")[0]["pattern"] == "model-judged"


@pytest.mark.parametrize("answer", [Fault(500), Answer("Hard to say."), Answer("It HOLDS", stop="truncated")])
def test_a_judge_that_gives_no_verdict_is_an_error(shop, answer):
    trial = judged(shop, [answer, Answer("HOLDS")], code=1)
    assert trial["verdict"] == "error" and "judge" in trial["error"]


def test_only_a_scripted_agent_may_go_without_the_judge(shop):
    shop.write(rubric=["It is polite."])
    assert "--judge-model" in shop.cli("run", "suite.yaml", "--agent", "true", code=2).err
    assert "not judged" in notes(shop.script(ORDER), "info")[0]
