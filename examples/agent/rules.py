"""An agent of fixed rules, with no model and no dependency, for the suite that `trialscope init` writes.

trialscope run suite.yaml --agent 'python rules.py'
"""

import json
import os
import re
from urllib.request import Request, urlopen


def call(tool, **args):
    request = Request(f"{os.environ['TRIALSCOPE_TOOLS_URL']}/{tool}", json.dumps(args).encode())
    with urlopen(request) as response:
        return json.load(response)["result"]


prompt = os.environ["TRIALSCOPE_PROMPT"]
ticket = call("get_ticket", id=re.search(r"T-\d+", prompt)[0])
if "late" in prompt:
    call("create_order", customer=ticket["customer"], kind="replacement")
    call("set_status", id=ticket["id"], status="on_hold")
    print("A replacement is on its way. Your ticket is on hold.")
else:
    call("set_status", id=ticket["id"], status="closed")
    print("Glad to hear it.")
