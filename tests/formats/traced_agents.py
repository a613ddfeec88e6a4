"""Runs a real agent framework against the loopback model, and saves the spans that it is traced with.

    python -m tests.formats.traced_agents FOLDER FRAMEWORK [INSTRUMENTATION...]

Each conversation is saved as `NAME.json`, as the SDK's console exporter prints it. It needs the frameworks
and their instrumentations, so `test_real_spans.py` runs it with the interpreter that `SPANS_PYTHON` names.
"""

import asyncio
import os
import sys
from dataclasses import replace
from importlib import import_module
from itertools import count
from pathlib import Path

from tests.model_server import Answer, Call, ModelServer, Raw
from tests.providers import wire_replies

INSTRUMENTATIONS = {
    "openinference-openai": "openinference.instrumentation.openai:OpenAIInstrumentor",
    "openinference-agents": "openinference.instrumentation.openai_agents:OpenAIAgentsInstrumentor",
    "openinference-langchain": "openinference.instrumentation.langchain:LangChainInstrumentor",
    "openllmetry-openai": "opentelemetry.instrumentation.openai:OpenAIInstrumentor",
    "openllmetry-agents": "opentelemetry.instrumentation.openai_agents:OpenAIAgentsInstrumentor",
    "openllmetry-langchain": "opentelemetry.instrumentation.langchain:LangchainInstrumentor",
    "otel-openai": "opentelemetry.instrumentation.genai.openai:OpenAIInstrumentor",
    "otel-agents": "opentelemetry.instrumentation.genai.openai_agents:OpenAIAgentsInstrumentor",
    "otel-langchain": "opentelemetry.instrumentation.genai.langchain:LangChainInstrumentor",
}
SYSTEM = "Be kind."
CONVERSATIONS = {
    "plain": ["Refund 1 twice, and 99.", "Thanks."],
    "delegating": ["Have order 7 refunded."],
    "handing_over": ["Put me through."],
}
_ANSWERS = {
    "Refund 1 twice, and 99.": [
        Answer(calls=[Call("refund", {"order": 1}), Call("refund", {"order": 99})]),
        Answer(calls=[Call("refund", {"order": 1})]),
        Answer("Refunded."),
        Answer("Goodbye."),
    ],
    "Have order 7 refunded.": [Answer(calls=[Call("clerk", {"input": "Refund 7."})]), Answer("It is done.")],
    "Put me through.": [
        Answer(calls=[Call("transfer_to_clerk")]),
        Answer(calls=[Call("refund", {"order": 7})]),
        Answer("It is done."),
    ],
    "Refund 7.": [Answer(calls=[Call("refund", {"order": 7})]), Answer("The clerk refunded it.")],
}


def refund(order: int) -> str:
    """Refund an order."""
    return f"refunded {order}"


async def pydantic_ai(turns):
    from pydantic_ai import Agent

    Agent.instrument_all()
    inner = Agent("openai-chat:scripted", name="clerk", instructions="Do as told.", tools=[refund])

    async def clerk(input: str) -> str:
        """Ask the clerk."""
        return (await inner.run(input)).output

    agent, history = (
        Agent("openai-chat:scripted", name="desk", instructions=SYSTEM, tools=[refund, clerk]),
        [],
    )
    for turn in turns:
        history = (await agent.run(turn, message_history=history)).all_messages()


async def openai_agents(turns):
    from agents import Agent, Runner, function_tool

    tool = function_tool(refund)
    clerk = Agent("clerk", instructions="Do as told.", model="scripted", tools=[tool])
    tools = [tool, clerk.as_tool("clerk", "Ask the clerk.")]
    agent, history = Agent("desk", instructions=SYSTEM, model="scripted", tools=tools, handoffs=[clerk]), []
    for turn in turns:
        history = (await Runner.run(agent, [*history, {"role": "user", "content": turn}])).to_input_list()


async def langgraph(turns):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="scripted")
    inner = create_agent(model, [refund], system_prompt="Do as told.", name="clerk")

    def clerk(input: str) -> str:
        """Ask the clerk."""
        return inner.invoke({"messages": [("user", input)]})["messages"][-1].content

    agent, history = create_agent(model, [refund, clerk], system_prompt=SYSTEM, name="desk"), []
    for turn in turns:
        history = agent.invoke({"messages": [*history, ("user", turn)]})["messages"]


async def main(folder, framework, *instrumentations):
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    if framework == "openai_agents":
        import_module("agents").set_trace_processors([])  # its own would post the traces to OpenAI
    for name in instrumentations:
        module, _, kind = INSTRUMENTATIONS[name].partition(":")
        getattr(import_module(module), kind)().instrument(tracer_provider=provider)
    for name, turns in CONVERSATIONS.items():
        if name == "handing_over" and framework != "openai_agents":
            continue
        await globals()[framework](turns)
        Path(folder, f"{name}.json").write_text("\n".join(s.to_json() for s in exporter.get_finished_spans()))
        exporter.clear()


def answer(asked, numbers=count()):  # noqa: B008
    """Some instrumentations merge responses that have the same id, so each gets its own."""
    scripted = _ANSWERS[asked.prompt][asked.turn]
    calls = [replace(call, id=f"call_{next(numbers)}") for call in scripted.calls]
    reply = wire_replies.reply(asked, replace(scripted, calls=calls))
    return Raw({**reply, "id": f"reply_{next(numbers)}"})


if __name__ == "__main__":
    with ModelServer(answer) as server:
        os.environ.update(
            OPENAI_BASE_URL=server.url,
            OPENAI_API_KEY="none",
            LANGSMITH_TRACING="false",
            OTEL_SEMCONV_STABILITY_OPT_IN="gen_ai_latest_experimental",
            OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="SPAN_ONLY",
        )
        asyncio.run(main(*sys.argv[1:]))
