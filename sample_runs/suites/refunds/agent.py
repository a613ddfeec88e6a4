"""A support agent with tools of its own, which knows nothing of trialscope. Its refund has a bug."""

import json
import os
import smtplib
import sys
from email.message import EmailMessage
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

ORDERS = Path(os.environ["SHOP_DATA"], "orders.json")
POLICY = "You help the customers of a shop. Look at an order before you refund it."


def post(url: str, body: object, headers: dict[str, str]) -> Any:
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json", **headers})
    with urlopen(request) as reply:
        return json.load(reply)


def get_order(order: str) -> object:
    """Read an order."""
    return json.loads(ORDERS.read_text())[order]


def refund_order(order: str) -> object:
    """Refund an order in full, and mail the customer."""
    orders = json.loads(ORDERS.read_text())
    found, url = orders[order], f"{os.environ['PAYMENTS_URL']}/v1/refunds"
    # Without this key, the payment service takes a second try for a second refund. FIXED=1 sends it.
    headers = {"Idempotency-Key": f"refund-{order}"} if os.environ.get("FIXED") else {}
    payment = {"charge": found["charge"], "amount": found["cents"]}
    try:
        refund = post(url, payment, headers)
    except OSError:
        refund = post(url, payment, headers)
    found["status"] = "refunded"
    ORDERS.write_text(json.dumps(orders))
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "shop@example.com", found["customer"], "Your refund"
    mail.set_content(f"We have refunded {found['cents'] / 100:.2f} for your {found['item']}.")
    with smtplib.SMTP("127.0.0.1", int(os.environ["SMTP_PORT"]), "localhost") as server:
        server.send_message(mail)
    return {"refund": refund["id"]}


def answer(request: str) -> str:
    tools = {tool.__name__: tool for tool in (get_order, refund_order)}
    schema = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
    offered = [
        {"type": "function", "function": {"name": name, "description": tool.__doc__, "parameters": schema}}
        for name, tool in tools.items()
    ]
    messages = [{"role": "system", "content": POLICY}, {"role": "user", "content": request}]
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    key = {"Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY')}"}
    while True:
        asked = {"model": os.environ.get("MODEL", "gpt-4o"), "messages": messages, "tools": offered}
        reply = post(url, asked, key)["choices"][0]["message"]
        messages.append(reply)
        if not reply.get("tool_calls"):
            return reply["content"]
        for call in reply["tool_calls"]:
            try:
                result = tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            except (KeyError, TypeError, ValueError) as error:
                result = {"error": repr(error)}
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})


print(answer(sys.argv[1]))
