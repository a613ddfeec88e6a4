"""python agent_pydantic_ai.py PROVIDER:MODEL REQUEST"""

import sys

from pydantic_ai import Agent
from tools import TOOLS

agent = Agent(sys.argv[1], instructions="You work at a helpdesk.", tools=TOOLS)
print(agent.run_sync(sys.argv[2]).output)
