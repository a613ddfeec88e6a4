"""python agent_langgraph.py MODEL REQUEST"""

import sys

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from tools import TOOLS

model = ChatOpenAI(model=sys.argv[1], streaming=True).bind_tools(TOOLS)
graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode(TOOLS))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")
ended = graph.compile().invoke({"messages": [("system", "You work at a helpdesk."), ("user", sys.argv[2])]})
print(ended["messages"][-1].text)
