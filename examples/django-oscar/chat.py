"""The shop's chat service: a LangGraph agent behind Django views, with one conversation for each session."""

import json
import os

from django.http import HttpRequest, JsonResponse
from django.urls import path
from langchain_core.messages import messages_from_dict, messages_to_dict
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from tools import tools_for

POLICY = "You help the customers of a shop. Say the amount and ask before you refund an order."


def log_in(request: HttpRequest) -> JsonResponse:
    request.session.update({"customer": json.loads(request.body)["email"], "messages": []})
    return JsonResponse({})


def answer(request: HttpRequest) -> JsonResponse:
    tools = tools_for(request.session["customer"])
    model = ChatOpenAI(model=os.environ.get("MODEL", "gpt-4o")).bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node(
        "model", lambda state: {"messages": [model.invoke([("system", POLICY), *state["messages"]])]}
    )
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=True))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    asked = [*messages_from_dict(request.session["messages"]), ("user", json.loads(request.body)["text"])]
    messages = graph.compile().invoke({"messages": asked})["messages"]
    request.session["messages"] = messages_to_dict(messages)
    return JsonResponse({"reply": messages[-1].text})


urlpatterns = [path("health", lambda _: JsonResponse({})), path("login", log_in), path("chat", answer)]
