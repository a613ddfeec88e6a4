"""The formats that `import` reads. The first that recognises a file has it."""

from recorder.errors import BadInput
from recorder.formats import (
    inspect_log,
    jsonl_reading,
    message_lists,
    otel,
    tau2_bench,
    tau_bench,
    thinkingbox,
)
from recorder.formats.logged import Format
from recorder.formats.source import Source

FORMATS = [
    jsonl_reading.FORMAT,
    tau_bench.FORMAT,
    thinkingbox.FORMAT,
    tau2_bench.FORMAT,
    inspect_log.FORMAT,
    otel.FORMAT,
    message_lists.FORMAT,
]


def format_of(source: Source) -> Format:
    for known in FORMATS:
        if known.recognises(source):
            return known
    if not source.head:
        raise BadInput("is empty", source.file)
    if (
        source.head.startswith(("{", "[")) and next(source.records(), None) is None
    ):  # or it says what is broken
        raise BadInput("holds no trial", source.file)
    if source.head.startswith(("```", "//", "/*")):
        raise BadInput("starts with a comment or a Markdown fence, which JSON cannot hold", source.file, 1)
    names = ", ".join(known.name for known in FORMATS)
    raise BadInput(f"is in no format that can be imported; the known ones are: {names}", source.file)
