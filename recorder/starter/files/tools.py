"""Each public function whose first parameter is `state` is a tool.

The agent sees its name, docstring and other parameters. An exception reaches the agent as a tool error.
"""

from typing import Any, Literal


def get_ticket(state: Any, id: str) -> Any:
    """Read a ticket, such as T-1."""
    for ticket in state["tickets"]:
        if ticket["id"] == id:
            return ticket
    raise LookupError(f"there is no ticket {id}")


def set_status(state: Any, id: str, status: Literal["open", "on_hold", "closed"]) -> Any:
    """Set the status of a ticket."""
    ticket = get_ticket(state, id)
    ticket["status"] = status
    return ticket


def add_note(state: Any, id: str, text: str) -> Any:
    """Add an internal note to a ticket."""
    ticket = get_ticket(state, id)
    ticket["notes"].append(text)
    return ticket


def create_order(state: Any, customer: str, kind: Literal["replacement", "sale"]) -> Any:
    """Send a parcel to a customer, such as C-1."""
    order = {"id": f"O-{len(state['orders']) + 1}", "customer": customer, "kind": kind}
    state["orders"].append(order)
    return order
