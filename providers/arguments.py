"""A call's arguments, which are text as the model wrote it, on their way in and out."""

import orjson

from providers.json_text import encode


def as_written(arguments: object) -> str:
    """Anthropic, and some OpenAI-compatible servers, give an object in place of its text."""
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else encode(arguments).decode()


def is_json_object(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False


def resendable(text: str) -> str:
    """Servers answer 400 to broken JSON in the history. Wrapped, the model still sees its mistake."""
    if is_json_object(text):
        return text
    return encode({"invalid_json": text}).decode() if text.strip() else "{}"
