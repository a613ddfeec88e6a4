"""Reasoning that a model or its server left in the text of a reply."""

import re
from dataclasses import replace

from providers.protocol import Message

_TAG = re.compile(
    r"(?<!`)(?:<(/?)(think|thinking|thought|reasoning|seed:think)>|\[(/?)(THINK)\])", re.IGNORECASE
)


def split_reasoning(text: str) -> tuple[str, str]:
    """The reply, and what stood between tags such as `<think>`. A text without any is returned as it is.

    A chat template may have written the opening tag, and a reply that was cut off lacks the closing one.
    """
    said: list[str] = []
    thoughts: list[str] = []
    opening: re.Match[str] | None = None
    position = 0
    for tag in _TAG.finditer(text):
        closes = bool(tag[1] or tag[3])
        if opening is None and not closes:
            opening = tag
        elif opening and closes and _name(tag) == _name(opening):
            said.append(text[position : opening.start()])
            thoughts.append(text[opening.end() : tag.start()])
            opening, position = None, tag.end()
        elif opening is None and not thoughts and _name(tag).endswith("think"):
            thoughts.append(text[: tag.start()])
            position = tag.end()
    rest = text[position:]
    if opening and _begins_a_sentence(before := text[position : opening.start()]):
        rest = before
        thoughts.append(text[opening.end() :])
    if not thoughts:
        return text, ""
    return joined(*said, rest), joined(*thoughts)


def reasoning_apart(message: Message) -> Message:
    text, thoughts = split_reasoning(message.text) if message.text else ("", "")
    if text == message.text:
        return message
    return replace(message, text=text, reasoning=joined(message.reasoning, thoughts))


def joined(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, map(str.strip, paragraphs)))


def _name(tag: re.Match[str]) -> str:
    return (tag[2] or tag[4]).lower()


def _begins_a_sentence(before: str) -> bool:
    """Otherwise a tag that is never closed is only being talked about."""
    return not before.rstrip(" ")[-1:].isalnum()
