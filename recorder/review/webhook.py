"""Tells a team's chat or tracker of an escalation. The URL is a secret, so no message or log holds it."""

import html
import json
import logging
import os
from time import sleep

from providers.backoff import seconds_to_wait
from recorder.records.escalations import EscalationEvent
from recorder.review.escalations import Escalation

VARIABLE = "TRIALSCOPE_WEBHOOK"
_WAIT_SECONDS = 10
_MOST_POSTS, _MOST_WAIT_SECONDS = 4, 65
"""How often one event is sent to a webhook that answers 429, and how long it waits for that in all."""
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_MOST_CHARACTERS = 300


def is_set() -> bool:
    return bool(os.environ.get(VARIABLE, "").strip())


def wants(event: EscalationEvent) -> bool:
    return is_set() and (
        event.event in ("opened", "regressed") or (event.event == "assigned" and bool(event.owner))
    )


def post(escalation: Escalation, event: EscalationEvent) -> str | None:
    """Sends an event, and follows no redirect. Returns why it failed, if it did.

    Only a 429 is sent again, since that answer says that the POST was not taken.
    """
    import httpx  # It is slow to load, and few commands get here.

    body = {"text": slack_text(escalation, event), "event": event.event, "escalation": escalation.to_json()}
    log = logging.getLogger("httpx")  # It logs each request's URL.
    log.addFilter(_drop)
    try:
        url, waited = httpx.URL(os.environ[VARIABLE].strip()), 0.0
        for retries in range(_MOST_POSTS):
            with httpx.stream(
                "POST",
                url,
                content=json.dumps(body),
                headers={"content-type": "application/json"},
                timeout=_WAIT_SECONDS,
                trust_env=url.host not in _LOOPBACK,
            ) as reply:
                wait = seconds_to_wait(retries, reply.headers)
            waited += wait
            if reply.status_code != 429 or retries + 1 == _MOST_POSTS or waited > _MOST_WAIT_SECONDS:
                break
            sleep(wait)
        return None if reply.is_success else f"it answered HTTP {reply.status_code}"
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError):
        return f"{VARIABLE} is not an http or https URL"
    except httpx.TimeoutException:
        return f"it gave no answer within {_WAIT_SECONDS} s"
    except httpx.HTTPError as error:
        return f"the connection failed ({type(error).__name__})"
    finally:
        log.removeFilter(_drop)


def slack_text(escalation: Escalation, event: EscalationEvent) -> str:
    """The message for an event, in Slack's `mrkdwn`."""
    happened = {
        "opened": f"opened by {_literal(event.by)}",
        "assigned": f"assigned to {_literal(event.owner or '')}",
        "regressed": f"regressed in run {_literal(event.run_name)}" if event.run_name else "regressed",
    }
    facts = [f"Suite {_literal(escalation.suite)}"] if escalation.suite else []
    if latest := next((rate for rate in reversed(escalation.rates) if rate.trials), None):
        facts.append(f"{len(latest.trials):,} of {latest.scored:,} trials in run {_literal(latest.run.name)}")
    if escalation.severity:
        facts.append(f"severity {escalation.severity}")
    facts.append(f"owner {_literal(escalation.owner)}" if escalation.owner else "no owner")
    lines = [
        f"*Escalation {escalation.id}* {happened[event.event]}: {_literal(escalation.title)}",
        " · ".join(facts),
    ]
    if event.note:
        lines.append(f"Note: {_literal(event.note)}")
    return "\n".join([*lines, f"More: `trialscope escalations {escalation.id}`"])


def _literal(text: str) -> str:
    """Slack has no escape for its formatting marks, so the text goes in a code span, which it cannot close.

    Mentions and links need `<`, which is escaped as Slack asks.
    """
    line = " ".join("".join(each if each.isprintable() else " " for each in text[:_MOST_CHARACTERS]).split())
    cut = "…" if len(text) > _MOST_CHARACTERS else ""
    return "`" + html.escape(line.replace("`", "'") or "?", quote=False) + cut + "`"


def _drop(_record: logging.LogRecord) -> bool:
    return False
