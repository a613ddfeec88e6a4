"""An agent with its own tool on SQLite, which knows nothing of trialscope. It holds N conversations."""

import json
import os
import sqlite3
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit


def main(conversations: int) -> None:
    model = urlsplit(os.environ["OPENAI_BASE_URL"])
    connection, database = HTTPConnection(model.netloc), sqlite3.connect(os.environ["APP_DB"])
    database.execute("PRAGMA synchronous=OFF")
    for number in range(conversations):
        messages = [{"role": "user", "content": f"Request {number}: please pay me."}]
        while True:
            body = json.dumps({"model": "scripted", "messages": messages})
            connection.request("POST", f"{model.path}/chat/completions", body)
            messages.append(json.load(connection.getresponse())["choices"][0]["message"])
            if not (calls := messages[-1].get("tool_calls")):
                break
            for call in calls:
                with database:
                    arguments = json.loads(call["function"]["arguments"])
                    database.execute(
                        "UPDATE accounts SET balance = balance + 1 WHERE id = :account", arguments
                    )
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": "paid"})


if __name__ == "__main__":
    main(int(sys.argv[1]))
