"""A small helpdesk to try the mcp kind on. It speaks stdio, or streamable HTTP if given a port."""

import sys
from typing import Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

SEED = [
    {"id": "T-1", "subject": "Parcel is late", "status": "open"},
    {"id": "T-2", "subject": "Parcel is damaged", "status": "open"},
]
tickets = {ticket["id"]: dict(ticket) for ticket in SEED}
server = MCPServer("helpdesk", log_level="WARNING")


@server.tool()
def find_tickets(text: str) -> list[dict]:
    """Find the tickets whose subject holds this text."""
    return [ticket for ticket in tickets.values() if text.lower() in ticket["subject"].lower()]


@server.tool()
def set_status(id: str, status: Literal["open", "on_hold", "closed"]) -> dict:
    """Set the status of a ticket."""
    if id not in tickets:
        raise ToolError(f"there is no ticket {id}")
    tickets[id]["status"] = status
    return tickets[id]


@server.tool()
def dump_state() -> dict:
    """Everything that the helpdesk holds."""
    return {"tickets": tickets}


@server.tool()
def reset_state() -> None:
    """Put the tickets back as they began."""
    tickets.update({ticket["id"]: dict(ticket) for ticket in SEED})


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
