import os

from smolagents import CodeAgent, OpenAIModel, tool
from tools import get_order, refund

agent = CodeAgent([tool(get_order), tool(refund)], OpenAIModel("m"), verbosity_level=-1)
print(agent.run(os.environ["TRIALSCOPE_PROMPT"]))
