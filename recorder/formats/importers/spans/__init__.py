"""OpenTelemetry spans of agents. A conversation is a trial, and so is a trace that names no conversation.

`files` reads each span out of its file, and `conventions` finds the request or the tool run in it. `tree`
links the spans by their ids and drops the doubles, `threads` finds which request continues which, and
`conversation` makes a trial of all that belongs together.
"""

from collections.abc import Iterator

from recorder.formats.importers.protocol import Format, LoggedTrial
from recorder.formats.importers.spans.conversation import trial_of
from recorder.formats.importers.spans.files import holds_spans, spans_in
from recorder.formats.importers.spans.threads import conversations
from recorder.formats.importers.spans.tree import SpanTree
from recorder.formats.reading.source import Source
from recorder.inputs.fields import Malformed

_NO_CONTENT = (
    "no span is a tool's, or has messages in gen_ai.input.messages, llm.input_messages.N or gen_ai.prompt.N; "
    "record with one of these conventions, and with the instrumentation's content capture on"
)


def _join(sources: list[Source]) -> list[Source]:
    """An exporter that starts a new file may do so in the middle of a trace."""
    for other in sources[1:]:
        sources[0].join(other)
    return sources[:1]


def _read(source: Source) -> Iterator[LoggedTrial]:
    with SpanTree() as tree:
        for file in (source, *source.joined):
            with file.blamed():
                for span in (span for record in file.records() for span in spans_in(record)):
                    tree.add(span)
        source.place = None
        if not (groups := conversations(tree)):
            raise Malformed(_NO_CONTENT)
        for spans in groups:
            source.place = f"trace {spans[0].trace[:40]}"
            yield trial_of(spans, tree)


FORMAT = Format("opentelemetry", lambda source: holds_spans(source.first), _read, pooled=True, join=_join)
