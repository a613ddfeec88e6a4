"""The Python agents' own tools. They use the Django ORM, and know nothing of trialscope."""

import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
django.setup()

from helpdesk.models import FollowUp, Ticket  # noqa: E402


def get_ticket(ticket: int) -> dict:
    """Read a ticket."""
    return Ticket.objects.values("id", "title", "status", "on_hold").get(id=ticket)


def hold_ticket(ticket: int) -> str:
    """Put a ticket on hold."""
    found = Ticket.objects.get(id=ticket)
    found.on_hold = True
    found.save()
    return "on hold"


def close_ticket(ticket: int) -> str:
    """Close a ticket."""
    found = Ticket.objects.get(id=ticket)
    found.status = Ticket.CLOSED_STATUS
    found.save()
    return "closed"


def add_note(ticket: int, text: str) -> str:
    """Leave a note on a ticket."""
    FollowUp.objects.create(ticket_id=ticket, title="Note", comment=text)
    return "noted"


TOOLS = [get_ticket, hold_ticket, close_ticket, add_note]
