"""An MCP server that misbehaves on request. It is written without the SDK, which would not let it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

TOOLS = ["docs.create", "echo", "state", "wipe", "misbehave", "save", "__reserved__init"]


def answer(message, notes):
    """The reply to a well-behaved request, or None for a notification."""
    if "id" not in message:
        return None
    params = message.get("params", {})
    match message["method"]:
        case "initialize":
            info = {"name": "fake", "version": "1"}
            result = {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": info}
        case "tools/list":
            names = TOOLS[2:] if "cursor" in params else TOOLS[:2]
            result = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names]}
            result |= {} if "cursor" in params else {"nextCursor": "2"}
        case _ if params["name"] not in TOOLS:
            return {
                "jsonrpc": "2.0",
                "id": message["id"],
                "error": {"code": -32602, "message": "no such tool"},
            }
        case _:
            result = _call(params["name"], params.get("arguments", {}), notes)
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


def _call(name, args, notes):
    if "result" in args:
        return args["result"]
    if name == "wipe":
        notes.clear()
    elif name == "docs.create":
        notes.append(args["text"])
    elif name == "save":
        Path(args["path"]).write_text(args["text"])
    value = {"notes": notes} if name == "state" else args
    if "pages" in args:
        value = args["pages"][args.get("cursor", 0)]
    if "variable" in args:
        value = os.environ.get(args["variable"])
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


def _serve():
    child = subprocess.Popen(["sleep", "120"], stdin=subprocess.DEVNULL)
    with open(sys.argv[1], "a") as pids:
        print(os.getpid(), child.pid, file=pids)
    print("Fake server 1.0 is ready", flush=True)
    notes = []
    for line in sys.stdin:
        message = json.loads(line)
        match message.get("params", {}).get("arguments", {}).get("how"):
            case "die":
                sys.exit(f"out of disk, with {os.environ.get('TOKEN')}")
            case "block":
                time.sleep(120)
            case "ignore":
                notes.append("ignored")
            case "babble":
                print("<html>", flush=True)
            case "half":
                print('{"jsonrpc": "2.0", "id":', flush=True)
            case _ if reply := answer(message, notes):
                print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    _serve()
