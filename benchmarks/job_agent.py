"""An agent on OpenAI's SDK whose tool queues jobs in SQLite, and the worker that does them."""

import os
import sqlite3
import sys
import time
import uuid

JOB_SECONDS = 0.05


def agent(database: sqlite3.Connection) -> None:
    from openai import OpenAI

    model, messages = OpenAI(), [{"role": "user", "content": "Queue the jobs."}]
    while True:
        message = model.chat.completions.create(model="scripted", messages=messages).choices[0].message
        messages.append(message.model_dump(exclude_none=True))
        if not message.tool_calls:
            return
        for call in message.tool_calls:
            database.execute("INSERT INTO jobs VALUES (?, 'queued')", [job := str(uuid.uuid4())])
            messages.append({"role": "tool", "tool_call_id": call.id, "content": f"Queued job {job}."})


def worker(database: sqlite3.Connection) -> None:
    while True:
        job = database.execute("SELECT id FROM jobs WHERE status = 'queued'").fetchone()
        time.sleep(JOB_SECONDS if job else JOB_SECONDS / 5)
        if job:
            database.execute("UPDATE jobs SET status = 'done' WHERE id = ?", job)


if __name__ == "__main__":
    connection = sqlite3.connect(os.environ["APP_DB"], isolation_level=None)
    connection.execute("PRAGMA synchronous=OFF")
    {"agent": agent, "worker": worker}[sys.argv[1]](connection)
