"""A mail that an `smtp` service received, as a person reads one."""

from typing import NamedTuple

from recorder.state.codec import Json

_FIELDS = {"from", "to", "subject", "text", "html", "attachments"}


class ReadableMail(NamedTuple):
    """Its texts are the sender's own, and are not yet escaped."""

    headers: list[tuple[str, str]]
    body: str
    summary: str
    """One line, for where there is no room for the rest."""

    @property
    def lines(self) -> list[str]:
        return [*(f"{name}: {text}" for name, text in self.headers), "", *self.body.splitlines()]


def readable_mail(value: Json) -> ReadableMail | None:
    """None for any other value. A mail is known by its fields, so this needs no suite."""
    if not isinstance(value, dict) or len(value) != len(_FIELDS) or value.keys() != _FIELDS:
        return None
    if not (isinstance(value["to"], list) and isinstance(value["attachments"], list)):
        return None
    to, subject = ", ".join(map(str, value["to"])), str(value["subject"] or "(no subject)")
    headers = [("From", str(value["from"])), ("To", to), ("Subject", subject)]
    if files := [each for each in value["attachments"] if isinstance(each, dict)]:
        headers.append(
            ("Attached", ", ".join(str(each.get("filename") or each.get("type")) for each in files))
        )
    return ReadableMail(headers, str(value["text"] or value["html"] or ""), f"a mail to {to}: {subject}")
