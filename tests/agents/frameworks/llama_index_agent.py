import asyncio
import os

from llama_index.core.agent.workflow import ReActAgent
from llama_index.llms.openai import OpenAI
from tools import get_order, refund


async def main():
    agent = ReActAgent(tools=[get_order, refund], llm=OpenAI("gpt-4o"))
    print(await agent.run(os.environ["TRIALSCOPE_PROMPT"]))


asyncio.run(main())
