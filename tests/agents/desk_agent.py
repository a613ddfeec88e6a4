"""A tiny agent framework for the three APIs, with tools of its own. Tests run it as a program."""

import inspect
import json
import os
from pathlib import Path
from urllib.request import Request, urlopen

DESK = Path(os.environ.get("DESK", "."))
OPENAI = os.environ.get("OPENAI_BASE_URL", "")


def get_ticket(ticket):
    return json.loads((DESK / f"{ticket}.json").read_text())


def set_status(ticket, status):
    (DESK / f"{ticket}.json").write_text(json.dumps({**get_ticket(ticket), "status": status}))
    return "ok"


def send_mail(text):
    (DESK / f"mail-{len(list(DESK.glob('mail-*'))) + 1}.txt").write_text(text)
    return "sent"


def delegate(task):
    return Chat(prompt=task, system="You only handle tickets.").run()


TOOLS = {tool.__name__: tool for tool in (get_ticket, set_status, send_mail, delegate)}


def fetch(url, body=None, **headers):
    data = None if body is None else json.dumps(body).encode()
    with urlopen(
        Request(url, data, {name.replace("_", "-"): value for name, value in headers.items()})
    ) as reply:
        return reply.read().decode()


class Chat:
    def __init__(self, api="openai", stream=False, prompt=None, system="You run a desk.", **headers):
        self.api, self.stream, self.system, self.headers, self.fields = api, stream, system, headers, {}
        self.messages = [{"role": "user", "content": prompt or os.environ["TRIALSCOPE_PROMPT"]}]
        self.text, self.reply_id = "", None

    def offering_tools(self):
        schemas = {
            name: {"properties": {each: {} for each in inspect.signature(tool).parameters}}
            for name, tool in TOOLS.items()
        }
        self.fields["tools"] = [
            {"type": "function", "function": {"name": name, "parameters": schema}}
            for name, schema in schemas.items()
        ]
        return self

    def run(self):
        while calls := self.ask():
            self.answer(calls)
        return self.text

    def ask(self, **headers):
        """Returns the calls, each as its id, name and arguments."""
        body = {"model": "m", "stream": self.stream, **self.fields}
        if self.api == "openai":
            url = f"{OPENAI}/chat/completions"
            body["messages"] = [{"role": "system", "content": self.system}, *self.messages]
        elif self.api == "responses":
            url, body = f"{OPENAI}/responses", {**body, "instructions": self.system, "input": self.messages}
        else:
            url = f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages"
            body |= {"system": self.system, "messages": self.messages, "max_tokens": 99}
        text = fetch(url, body, **self.headers, **headers)
        lines = [line[5:] for line in text.splitlines() if line.startswith("data: {")]
        return self.read([json.loads(line) for line in lines] if self.stream else json.loads(text))

    def read(self, reply):
        self.text, calls = getattr(self, f"_read_{self.api}")(reply)
        return [(key, name, json.loads(arguments or "{}")) for key, name, arguments in calls]

    def answer(self, calls, results=None):
        results = results or [TOOLS[name](**args) for _, name, args in calls]
        pairs = [(call[0], json.dumps(result)) for call, result in zip(calls, results, strict=True)]
        if self.api == "openai":
            made = [{"id": key, "function": {"name": n, "arguments": json.dumps(a)}} for key, n, a in calls]
            self.messages.append({"role": "assistant", "tool_calls": made})
            self.messages += [{"role": "tool", "tool_call_id": key, "content": text} for key, text in pairs]
        elif self.api == "responses":
            self.messages += [
                *(
                    {"type": "function_call", "call_id": k, "name": n, "arguments": json.dumps(a)}
                    for k, n, a in calls
                ),
                *({"type": "function_call_output", "call_id": key, "output": text} for key, text in pairs),
            ]
        else:
            made = [{"type": "tool_use", "id": key, "name": name, "input": args} for key, name, args in calls]
            given = [{"type": "tool_result", "tool_use_id": key, "content": text} for key, text in pairs]
            self.messages += [{"role": "assistant", "content": made}, {"role": "user", "content": given}]

    def go_on(self, text):
        self.messages += [{"role": "assistant", "content": self.text}, {"role": "user", "content": text}]
        return self.run()

    def _read_openai(self, reply):
        parts = (
            [c["delta"] for e in reply for c in e["choices"]]
            if self.stream
            else [reply["choices"][0]["message"]]
        )
        calls = {}
        for number, call in enumerate(call for part in parts for call in part.get("tool_calls") or ()):
            known = calls.setdefault(
                call.get("index", number), [call.get("id", ""), call["function"].get("name"), ""]
            )
            known[2] += call["function"].get("arguments") or ""
        return "".join(part.get("content") or "" for part in parts), calls.values()

    def _read_responses(self, reply):
        response = reply[-1]["response"] if self.stream else reply
        self.reply_id, items = response["id"], response["output"]
        text = "".join(
            part["text"] for item in items if item["type"] == "message" for part in item["content"]
        )
        return text, [
            (i["call_id"], i["name"], i["arguments"]) for i in items if i["type"] == "function_call"
        ]

    def _read_anthropic(self, reply):
        if not self.stream:
            blocks = [{**block, "partial_json": json.dumps(block.get("input"))} for block in reply["content"]]
        else:
            blocks = [event["content_block"] for event in reply if "content_block" in event]
            for event in (event for event in reply if event["type"] == "content_block_delta"):
                for name in ("text", "partial_json"):
                    block = blocks[event["index"]]
                    block[name] = block.get(name, "") + event["delta"].get(name, "")
        calls = [(b["id"], b["name"], b.get("partial_json")) for b in blocks if b["type"] == "tool_use"]
        return "".join(block.get("text", "") for block in blocks), calls
