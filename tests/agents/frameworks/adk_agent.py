import os
import sys

from google.adk.agents import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.runners import InMemoryRunner
from google.genai import types
from tools import get_order, refund

agent = Agent(name="shop", model="gemini-2.5-flash", instruction="You run a shop.", tools=[get_order, refund])
runner = InMemoryRunner(agent)
runner.auto_create_session = True
message = types.UserContent(os.environ["TRIALSCOPE_PROMPT"])
config = RunConfig(streaming_mode=StreamingMode.SSE if "stream" in sys.argv else StreamingMode.NONE)
*_, last = runner.run(user_id="ann", session_id="1", new_message=message, run_config=config)
print(last.content.parts[0].text)
