"""python agent_openai_agents.py MODEL REQUEST"""

import sys

from agents import Agent, Runner, function_tool, set_tracing_disabled
from tools import TOOLS

set_tracing_disabled(True)  # or the SDK uploads every conversation to OpenAI
tools = [function_tool(tool) for tool in TOOLS]
agent = Agent("helpdesk", instructions="You work at a helpdesk.", model=sys.argv[1], tools=tools)
print(Runner.run_sync(agent, sys.argv[2]).final_output)
