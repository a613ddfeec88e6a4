"""Inspect's side of the throughput benchmark. Run as a script, since it may have a Python of its own."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import tool
from inspect_ai.util import store

suite, trials = Path(sys.argv[1]), int(sys.argv[2])
state_text = suite.with_name("state.json").read_text()
calls = [move["args"] for move in json.loads(suite.read_text())["tasks"][0]["reference"] if "tool" in move]


@tool
def set_cabin() -> Any:
    async def execute(id: str, cabin: str) -> str:
        """Change the cabin of a reservation.

        Args:
            id: The reservation.
            cabin: Its new cabin.
        """
        store().get("reservations")[id]["cabin"] = cabin
        return "ok"

    return execute


@solver
def reset() -> Any:
    async def solve(state: Any, generate: Any) -> Any:
        for name, collection in json.loads(state_text).items():
            store().set(name, collection)
        return state

    return solve


@scorer(metrics=[accuracy()])
def upgraded() -> Any:
    async def score(state: Any, target: Any) -> Score:
        return Score(value=all(store().get("reservations")[c["id"]]["cabin"] == c["cabin"] for c in calls))

    return score


def next_output(messages: list[Any], *_: Any) -> ModelOutput:
    done = sum(message.role == "tool" for message in messages)
    if done < len(calls):
        output = ModelOutput.for_tool_call("mockllm/model", "set_cabin", calls[done])
    else:
        output = ModelOutput.from_content("mockllm/model", "Done.")
    output.usage = ModelUsage()  # or the mock counts tokens, which is not what is compared
    return output


def run(count: int) -> None:
    samples = [Sample(input="Upgrade them.") for _ in range(count)]
    task = Task(dataset=samples, solver=[reset(), use_tools(set_cabin()), generate()], scorer=upgraded())
    model = get_model("mockllm/model", custom_outputs=next_output)
    (log,) = eval(task, model=model, log_dir=str(suite.with_name("logs")), display="none")
    if log.results.scores[0].metrics["accuracy"].value != 1:
        raise RuntimeError("a trial failed")


if len(state_text) < 10_000:
    run(1)  # its lazy imports are not counted
started = time.perf_counter()
run(trials)
print(trials / (time.perf_counter() - started))
