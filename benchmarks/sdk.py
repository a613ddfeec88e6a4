"""Recording through the OpenAI SDK, beside a loop that only calls it."""

import asyncio
import json
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from openai import AsyncOpenAI

from benchmarks.measuring import Bench, Row, medians
from benchmarks.recording import trials_per_second
from benchmarks.workloads import TOOLS, small_state, write_suite, writing_calls
from recorder.environments.python.functions import load_functions
from tests.model_server import Answer, ByTurn, Call, in_own_process

_TRIALS = 64


def rows(bench: Bench) -> Iterator[Row]:
    calls = writing_calls(small_state())
    suite = write_suite(bench.folder, small_state(), calls)
    specs = [tool.spec for tool in load_functions(suite.with_name("tools.py"), "state").values()]
    tools = [
        {
            "type": "function",
            "function": {"name": s.name, "description": s.description, "parameters": s.parameters},
        }
        for s in specs
    ]
    script = ByTurn([*(Answer(calls=[Call(call["tool"], call["args"])]) for call in calls), Answer("Done.")])
    with in_own_process(script) as url:
        for width in (1, 16):
            ours = partial(
                trials_per_second, suite, _TRIALS, "openai/scripted-server", base_url=url, concurrency=width
            )
            bare = partial(_bare_rate, url, tools, width)
            whole, streamed, theirs = medians([partial(ours, stream=False), ours, bare], 5)
            beside = "bare `create()` loop"
            yield Row(
                f"OpenAI SDK, concurrency {width}, not streamed", whole, beside, theirs, "trials/s", 0.8, True
            )
            yield Row(
                f"OpenAI SDK, concurrency {width}, streamed", streamed, beside, theirs, "trials/s", 0.8, True
            )


def _bare_rate(url: str, tools: Any, width: int) -> float:
    functions: dict[str, Any] = {}
    exec(TOOLS, functions)

    async def trial(client: AsyncOpenAI) -> None:
        state = small_state()
        messages: list[Any] = [{"role": "user", "content": "Upgrade them."}]
        while True:
            reply = await client.chat.completions.create(
                model="scripted-server", messages=messages, tools=tools
            )
            message: Any = reply.choices[0].message
            if not message.tool_calls:
                return
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                result = functions[call.function.name](state, **json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    async def work(client: AsyncOpenAI) -> None:
        for _ in range(_TRIALS // width):
            await trial(client)

    async def run() -> float:
        async with AsyncOpenAI(base_url=url, api_key="none") as client:
            started = time.perf_counter()
            await asyncio.gather(*(work(client) for _ in range(width)))
            return _TRIALS / (time.perf_counter() - started)

    return asyncio.run(run())
