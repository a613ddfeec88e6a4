"""A helpdesk: tickets, customers, parcels and replacement orders."""

from typing import Literal

ARTICLES = {
    "Late parcels": "After five days, send one replacement and keep the ticket on hold for the carrier.",
    "Billing": "Assign the ticket to the agent on the billing team.",
    "Duplicate tickets": "Merge the newer ticket into the older one.",
    "Account changes": "The customer must be verified first.",
}


def get_ticket(state, id: str):
    """Read a ticket, such as T-1."""
    return _find(state, "tickets", id)


def list_tickets(state, customer: str):
    """List the tickets of a customer, such as C-1."""
    return [ticket for ticket in state["tickets"] if ticket["customer"] == customer]


def get_customer(state, id: str):
    """Read a customer, such as C-1."""
    return _find(state, "customers", id)


def list_agents(state):
    """List the support agents and their teams."""
    return state["agents"]


def list_orders(state, customer: str):
    """List the orders of a customer."""
    return [order for order in state["orders"] if order["customer"] == customer]


def track_parcel(state, order: str):
    """Read the carrier's latest scan for an order, such as O-1."""
    return _find(state, "orders", order)["tracking"]


def search_articles(state, query: str):
    """Search the internal help articles."""
    words = query.lower().split()
    return {title: text for title, text in ARTICLES.items() if any(word in title.lower() for word in words)}


def add_note(state, id: str, text: str):
    """Add an internal note to a ticket."""
    return _update(state, id, notes=[*get_ticket(state, id)["notes"], text])


def set_status(state, id: str, status: Literal["open", "on_hold", "closed"]):
    """Set the status of a ticket."""
    return _update(state, id, status=status)


def assign_ticket(state, id: str, agent: str):
    """Assign a ticket to a support agent."""
    return _update(state, id, assignee=_find(state, "agents", agent)["id"])


def merge_tickets(state, id: str, into: str):
    """Close a ticket as a duplicate of another.

    Args:
        id: The ticket to close.
        into: The ticket that stays open.
    """
    if id == into or get_ticket(state, id)["customer"] != get_ticket(state, into)["customer"]:
        raise ValueError("only two different tickets of one customer can be merged")
    return _update(state, id, status="closed", merged_into=into)


def set_email(state, customer: str, email: str):
    """Change the email address of a customer."""
    record = get_customer(state, customer)
    record["email"] = email
    return record


def create_order(state, customer: str, item: str, kind: Literal["replacement", "sale"]):
    """Send an item to a customer. A replacement is free."""
    order = {
        "id": f"O-{len(state['orders']) + 1}",
        "customer": get_customer(state, customer)["id"],
        "item": item,
        "kind": kind,
        "tracking": {"status": "label_printed", "days_late": 0},
    }
    state["orders"].append(order)
    return order


def _find(state, collection, id):
    for record in state[collection]:
        if record["id"] == id:
            return record
    raise LookupError(f"{id} is not among the {collection}")


def _update(state, id, **fields):
    ticket = get_ticket(state, id)
    ticket.update(fields, updated_at=state["today"])
    return ticket
