import pytest

from tests.model_server import Answer, Fault, ModelServer
from tests.repair.scripts import add, adding, script, served

RIGHT, WRONG = [add(3)], [add(4)]


def with_tasks(counter, *names):
    counter.append("".join(f"  - {{id: {name}, prompt: {name}, expect: {{/count: 3}}}}\n" for name in names))


def test_tasks_and_causes_that_moved(cli, counter):
    with_tasks(counter, "b", "c", "d", "e")
    mixed = {"repeats": [RIGHT, WRONG]}
    old = script("old", three=WRONG, b=RIGHT, c=mixed, d=RIGHT, e=WRONG)
    new = script("new", three=RIGHT, b={"repeats": [RIGHT, []]}, c=[], d=RIGHT, e=[])
    for name, model in (("old", old), ("new", new)):
        cli("run", counter, "--model", model, "--repeats", 2, "--name", name)
    found, back = cli.json("compare", "old", "new"), cli.json("compare", "new", "old")
    assert [each["change"] for each in found["tasks"]] == ["fixed", "broken", "flaky", "passing", "failing"]
    causes = [(each["kind"], each["change"], each["before"], each["after"]) for each in found["causes"]]
    assert causes == [("wrong", "gone", 5, 0), ("missing", "new", 0, 5)]
    assert (found["difference"], found["conclusion"], found["notes"]) == (0, "noise", [])
    assert (found["fixed"], found["broken"]) == (back["broken"], back["fixed"]) == (["three"], ["b"])
    assert "could be noise" in cli("compare", "old", "new", "--fail-if-worse").out


def test_a_clear_loss_fails_the_gate(cli, counter):
    names = [f"t{number}" for number in range(9)]
    with_tasks(counter, *names)
    cli("run", counter, "--model", script("s", **dict.fromkeys(names, RIGHT)), "--name", "old")
    cli("run", counter, "--model", "scripted/noop", "--name", "new")
    assert cli.json("compare", "old", "new", "--fail-if-worse", code=1)["conclusion"] == "worse"
    assert cli.json("compare", "new", "old", "--fail-if-worse")["conclusion"] == "better"


def test_uneven_repeats_errors_unshared_tasks_and_cost(cli, counter):
    with_tasks(counter, "down", "half", "extra")
    cli("run", counter, "--model", script("s", three=RIGHT, extra=RIGHT), "--name", "old")
    good = [adding(3), Answer("Done.")]
    answers = [*good, Answer("No."), Fault(500), Fault(500), adding(3), Fault(500), *good]
    chosen = [arg for task in ("three", "down", "half") for arg in ("--task", task)]
    limits = ("--repeats", 2, "--concurrency", 1, "--retries", 0, "--price", "1000,0")
    with ModelServer(answers) as server:
        cli("run", counter, *served(server), *chosen, *limits, "--name", "new", code=1)
    found = cli.json("compare", "old", "new")
    assert (found["left_out"], found["difference"]) == (["down", "extra"], 0.25)
    assert found["before"]["cost_per_success"] is None
    assert found["after"]["cost_per_success"] == pytest.approx(6 * 0.1 / 2), "an error's cost counts too"
    assert found["notes"] == [
        "Left out, since only old has them: task extra.",
        "Left out, since one side has no scored trial: task down.",
        "Not scored in new: 3 error.",
        "With those counted as failures, pass@1 moves by +0.0 points.",
        "Repeats are uneven, from 1 to 2 scored trials. Each task counts once.",
    ]


def test_gradings_and_rulings_of_one_run(cli, counter):
    cli("run", counter, "--model", script("s", three=WRONG))
    counter.replace("/count: 3", "/count: 4")
    cli("regrade", "counter")
    found = cli.json("compare", "counter@1", "counter")
    assert (found["fixed"], found["interval"], found["conclusion"]) == (["three"], None, "unknown")
    assert (found["causes"][0]["change"], found["notes"]) == ("gone", ["The checks differ for task three."])
    cli("rule", "counter/three/1", "--verdict", "fail", "--note", "Four is not three.")
    assert cli.json("compare", "counter@1", "counter", "--ruled")["fixed"] == []
    assert "no grading 3" in cli("compare", "counter@3", "counter", code=2).err


def test_runs_with_no_task_in_common_are_refused(cli, counter):
    with_tasks(counter, "b")
    for task in ("three", "b"):
        cli("run", counter, "--model", "scripted/noop", "--task", task, "--name", task)
    assert "No task has a scored trial in both" in cli("compare", "three", "b", code=2).err
