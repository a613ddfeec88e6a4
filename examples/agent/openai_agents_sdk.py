"""An agent on the OpenAI Agents SDK (pip install openai-agents). It takes its tools from the trial.

trialscope run suite.yaml --agent 'python openai_agents_sdk.py MODEL' --relay
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from agents import Agent, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp


async def main(model: str) -> None:
    set_tracing_disabled(True)  # or the SDK uploads every trial to OpenAI
    messages = json.loads(Path(os.environ["TRIALSCOPE_MESSAGES"]).read_text())
    conversation = [{"role": message["role"], "content": message["text"]} for message in messages]
    # The suite says how long a tool may take, so the client must not give up first.
    address = {"url": os.environ["TRIALSCOPE_MCP_URL"], "timeout": 600}
    async with MCPServerStreamableHttp(address, client_session_timeout_seconds=600) as tools:
        agent = Agent(
            "support", instructions=os.environ["TRIALSCOPE_SYSTEM"], model=model, mcp_servers=[tools]
        )
        result = await Runner.run(agent, conversation, max_turns=30)
    print(result.final_output)


asyncio.run(main(sys.argv[1]))
