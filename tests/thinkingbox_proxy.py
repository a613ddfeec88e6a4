"""A stand-in for ThinkingBox's Session Proxy on loopback, and a small dataset in its layout.

It has two servers. `desk` reports initial, result and golden tables, as the benchmark's servers do.
`drive` reports only its files.
"""

import contextlib
import copy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DATASET = {
    "agent/think.yaml": """
system_instructions: Be brief.
builtin_tools:
- {name: ReportInjection, description: Raise the alarm., input_schema: {type: object}, is_end_turn: true}
""",
    "scenario/desk.yaml": """
bot_instructions: Late parcels stay on hold.
world_state:
  desk:
    sources: [{title: Policy}]
    data_patch:
      tickets: [{id: "1", status: open}]
tools:
- name: get_ticket
- {name: set_status, override_description: Change a status., override_arg_description: {id: Which one.}}
- name: __reserved__server_tool
""",
    "scenario/drive.yaml": """
world_state:
  drive:
    files: [{path: a.txt}, {path: b.txt}]
tools: [{name: delete_file}]
""",
    "test_case/desk/desk.py": '''
raise SystemExit("a test file is never run")

"""!
scenario: desk
"""

def test_hold(x, judge):
    """!
    query: My parcel is late.
    user_context: Your ticket is 2.
    init:
      desk:
        data_patch:
          tickets: [{id: "2", status: open, urgent: no, due: 2026-01-05}]
        golden_test_case:
          tool_interactions:
          - {tool: get_ticket, parameters: {id: "2"}}
          - {tool: set_status, parameters: {id: "2", status: hold}}
        rubrics_yesno: ["Is the reply polite?"]
    """

def test_skipped(x, judge):
    """!
    query: Not yet.
    tags: [skip]
    """

def helper():
    """Not a test."""
''',
    "test_case/drive.py": '''
def test_delete(x, judge):
    """!
    scenario: drive
    query: Delete a.txt.
    """
''',
}


def write_dataset(folder):
    for name, text in DATASET.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run_tool(state, tool, args):
    if tool == "delete_file":
        state["files"] = [file for file in state["files"] if file["path"] != args["path"]]
        return {"status": "ok"}
    ticket = next((ticket for ticket in state["tickets"] if ticket["id"] == args.get("id")), None)
    if ticket is None:
        return {"error": "no such ticket", "tool": tool}
    if tool == "set_status":
        ticket["status"] = args["status"]
    return ticket


def reply(value, status=200):
    kind = "string" if isinstance(value, str) else "object"
    return status, json.dumps({"success": status == 200, "content": {"type": kind, "value": value}})


class StandIn:
    def __init__(self):
        self.url = ""
        self.key = None
        self.sessions = {}
        self.requests = []
        self.after = {}
        """For a route, a function called once the work is done. It gives the reply, or None to hang up."""

    def sent(self, route):
        return [request for path, request in self.requests if path == route]

    def answer(self, route, request):
        self.requests.append((route, request))
        if route != "/session_create" and request["session_id"] not in self.sessions:
            return reply("Session does not exist", 400)
        value = getattr(self, route[1:])(**request)
        return self.after.get(route, reply)(value)

    def session_create(self, session_id, server_config, available_tools, timeout):
        ((server, config),) = server_config.items()
        state = copy.deepcopy(config.get("data_patch", config))
        self.sessions[session_id] = server, config, state, available_tools
        return {server: {}}

    def session_destroy(self, session_id):
        del self.sessions[session_id]
        return "Ok"

    def list_tools(self, session_id):
        schema = {"type": "object", "properties": {"id": {"type": "string"}}}
        names = self.sessions[session_id][3]
        return {
            "tools": {name: {"description": f"The {name} tool.", "inputSchema": schema} for name in names}
        }

    def call_tool(self, session_id, tool_name, arguments):
        return json.dumps(run_tool(self.sessions[session_id][2], tool_name, arguments))

    def get_effects(self, session_id):
        server, config, state, _ = self.sessions[session_id]
        if "data_patch" not in config:
            return {server: state}
        golden = copy.deepcopy(config["data_patch"])
        for call in config.get("golden_test_case", {}).get("tool_interactions", []):
            run_tool(golden, call["tool"], call["parameters"])
        states = {"initial": config["data_patch"], "result": state, "golden": golden}
        return {server: {f"{which}_db_state": tables for which, tables in states.items()}}


@contextlib.contextmanager
def serving():
    proxy = StandIn()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if proxy.key and self.headers["Authorization"] != f"Bearer {proxy.key}":
                answer = 401, '{"success": false, "error": "Unauthorized"}'
            else:
                answer = proxy.answer(self.path, request)
            if answer:
                with contextlib.suppress(ConnectionError):
                    self.send_response(answer[0])
                    self.end_headers()
                    self.wfile.write(answer[1].encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        proxy.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            server.shutdown()
