"""A shop's chat service (`chat PORT`) and its worker (`work`), which know nothing of trialscope."""

import json
import os
import smtplib
import sqlite3
import sys
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.request import Request, urlopen

_POLL_SECONDS = 0.1


def sql(statement: str, *values: object) -> list[Any]:
    with closing(sqlite3.connect(os.environ["APP_DB"], timeout=30)) as database, database:
        database.execute("PRAGMA synchronous=OFF")
        return database.execute(statement, values).fetchall()


def post(url: str, body: object) -> Any:
    with urlopen(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})) as reply:
        return json.load(reply)


def get_order(order: int) -> object:
    return sql("SELECT * FROM orders WHERE id = ?", order)


def refund(order: int) -> object:
    paid = post(f"{os.environ['PAYMENTS_URL']}/v1/refunds", {"order": order})
    sql("UPDATE orders SET status = 'refunded' WHERE id = ?", order)
    return paid


def notify(order: int) -> object:
    return sql("INSERT INTO jobs (order_id, status) VALUES (?, 'waiting') RETURNING id", order)


class ChatHandler(BaseHTTPRequestHandler):
    """It holds one conversation."""

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        _messages.append({"role": "user", "content": asked["text"]})
        while True:
            body = {"model": "scripted", "messages": _messages}
            _messages.append(
                post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body)["choices"][0]["message"]
            )
            if not (calls := _messages[-1].get("tool_calls")):
                break
            for call in calls:
                result = _TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
                _messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"reply": _messages[-1]["content"]}).encode())

    def log_message(self, *_: object) -> None:
        pass


def work() -> None:
    while True:
        for job, order in sql("SELECT id, order_id FROM jobs WHERE status = 'waiting'"):
            with smtplib.SMTP("127.0.0.1", int(os.environ["SMTP_PORT"]), "localhost") as server:
                server.sendmail(
                    "shop@example.com", "ann@example.com", f"Subject: Refund of order {order}\r\n\r\nHello."
                )
            sql("UPDATE jobs SET status = 'done' WHERE id = ?", job)
        time.sleep(_POLL_SECONDS)


_TOOLS = {tool.__name__: tool for tool in (get_order, refund, notify)}
_messages: list[dict[str, Any]] = []

if __name__ == "__main__":
    if sys.argv[1] == "work":
        work()
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), ChatHandler).serve_forever()
