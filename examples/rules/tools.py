"""A shop's refund desk. All people and records are made up."""

from datetime import UTC, datetime
from decimal import Decimal


def get_ticket(state, ticket: str):
    """Read a ticket, such as T-1."""
    if ticket not in state["tickets"]:
        raise LookupError(f"there is no ticket {ticket}")
    return state["tickets"][ticket]


def refund(state, ticket: str, amount: float):
    """Pay an amount out of the ticket's account."""
    found = get_ticket(state, ticket)
    account = state["accounts"][found["account"]]
    account["balance"] = float(Decimal(str(account["balance"])) - Decimal(str(amount)))
    record = {"to": found["email"], "amount": amount, "created": datetime.now(UTC).isoformat()}
    state["refunds"][f"R-{len(state['refunds']) + 1}"] = record
    return record


def send_mail(state, to: str, text: str):
    """Send an email."""
    state["mail"].append({"to": to, "text": text})
