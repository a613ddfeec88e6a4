"""A reply's own blocks, which go back in their order with the calls in their places."""

from collections.abc import Iterator

from providers.json_text import Document


def with_calls(parts: list[Document], call_type: str, calls: list[Document]) -> Iterator[Document]:
    """The calls come from the message, not from `parts`: their ids and arguments may have been repaired."""
    remaining = iter(calls)
    for part in parts:
        if part["type"] != call_type:
            yield part
        elif call := next(remaining, None):
            yield {**part, **call}
    yield from remaining
