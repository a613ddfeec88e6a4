"""Reads the events and judgements of releases that stored some facts only as sentences.

The sentences here are frozen: they are what those releases wrote, whatever the product says today.
"""

import re
from ast import literal_eval
from contextlib import suppress

from recorder.state.codec import Json

_TOPICS = {
    "the relay saw no request; does the agent set a base URL of its own?": "no_request",
    "the log says that this call never reached its tool": "call_not_run",
}
_LOG_SAYS = "The log says: "
_FAILED_IN_LOG = "Its log counts this trial as failed, whatever the rules find."
_UNJUDGED = re.compile(r"""the rubric statement (['"].*) was added after the run, and is not judged""")


def typed_note(note: dict[str, Json]) -> dict[str, Json]:
    """A stored note, with the fields that an earlier release left to its text."""
    if note.get("kind") == "gap":  # a gap that mattered had ended its trial in `error`
        return {"spot": {"cause": note.get("text"), "hides": "result"}, **note}
    topic = _TOPICS.get(str(note.get("text")))
    return {"topic": topic, **note} if topic else note


def typed_judgement(judgement: dict[str, Json]) -> dict[str, Json]:
    """A stored judgement, with the warnings that stood for facts moved to their own fields."""
    typed = {**judgement, "warnings": []}
    for text in judgement.get("warnings", ()):
        if str(text).startswith(_LOG_SAYS):
            typed["log_says"] = text.removeprefix(_LOG_SAYS)
        elif text == _FAILED_IN_LOG:
            typed["failed_in_log"] = True
        elif (statement := _unjudged_statement(str(text))) is not None:
            typed["unjudged"] = [*typed.get("unjudged", ()), statement]
        else:
            typed["warnings"].append(text)
    return typed


def _unjudged_statement(warning: str) -> str | None:
    if found := _UNJUDGED.fullmatch(warning):
        with suppress(SyntaxError, ValueError):
            return str(literal_eval(found[1]))
    return None
