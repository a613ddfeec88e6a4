"""All that the model APIs have in common. A subclass only writes and reads its own format."""

from abc import ABC, abstractmethod
from asyncio import sleep
from collections.abc import Callable, Sequence
from typing import ClassVar

from providers import backoff
from providers.call_ids import CallIds, is_portable
from providers.endpoint import Assembler, Endpoint, reading_reply
from providers.failures import Failure, FailureCause, Unreachable
from providers.history import sendable
from providers.json_text import Document, encode, storable, well_formed, without_nulls
from providers.protocol import (
    Message,
    ModelSettings,
    ProviderError,
    ProviderSetupError,
    Reply,
    Request,
    Throttle,
    ToolCall,
    ToolSpec,
)
from providers.reply_parser import ReplyParser
from providers.tool_names import ToolNames
from providers.usage import priced

_RESERVED_OPTIONS = ("model", "messages", "input", "system", "instructions", "stream")
_LONGEST_QUOTE = 300


class ApiProvider(ABC):
    prefix: ClassVar[str]
    optional_fields: ClassVar[tuple[str, ...]] = ()
    """Fields that we add to a request, and leave out once the server has refused them."""

    def __init__(self, name: str, settings: ModelSettings, throttle: Throttle | None = None) -> None:
        if reserved := [option for option in _RESERVED_OPTIONS if option in settings.options]:
            raise ProviderSetupError(f"The request field {reserved[0]!r} cannot be set as an option.")
        self._name = name
        # `native` is kept under the whole name, since one model refuses the signed blocks of another.
        self._model = f"{self.prefix}/{name}"
        self._settings = settings
        self._throttle = throttle
        self._refused_fields: set[str] = set()
        self._answered = self._gave_up = False
        self._endpoint = self._connect()

    @abstractmethod
    def _connect(self) -> Endpoint: ...

    @abstractmethod
    def _write(self, system: str, messages: list[Message], tools: Sequence[ToolSpec]) -> Document:
        """The request's body. The messages have been through `history.sendable`."""

    @abstractmethod
    def _assembler(self) -> Assembler: ...

    @abstractmethod
    def _read(self, document: Document) -> Reply:
        """The reply with the names and ids of the wire, and with `native` not yet under a name."""

    async def complete(self, request: Request) -> Reply:
        names = ToolNames(tool.name for tool in request.tools)
        tools = [
            ToolSpec(names.to_wire(tool.name), tool.description, _object_schema(tool.parameters))
            for tool in request.tools
        ]
        body = self._write(request.system, sendable(request.messages, names, self._model), tools)
        reply = await self._exchange(self._with_options(body), request.on_text)
        message = self._from_wire(reply.message, names, request.messages)
        return Reply(message, reply.stop, priced(reply.usage, self._settings.prices))

    def reply_parser(self) -> ReplyParser:
        """Reads one reply in this API's format, for a relay."""
        return ReplyParser(self._assembler(), self._read)

    async def aclose(self) -> None:
        await self._endpoint.client.close()

    def _with_options(self, body: Document) -> Document:
        """An option that is null removes its field. Tools that the server runs itself join the suite's."""
        options = self._settings.options
        tools = [*body.get("tools", ()), *(options.get("tools") or ())]
        ours = {"model": self._name, "stream": self._settings.stream}
        return without_nulls({**ours, **body, **options, "tools": tools or None})

    def _from_wire(self, message: Message, names: ToolNames, earlier: Sequence[Message]) -> Message:
        ids = CallIds(call.id for said in earlier for call in said.calls)
        calls = tuple(
            ToolCall(
                ids.claim(well_formed(call.id)),
                names.from_wire(well_formed(call.name)),
                well_formed(call.arguments),
            )
            for call in message.calls
        )
        # An unusual id may mean something to its server. Even an empty `native` has it sent back as it is.
        keep = message.native or not all(is_portable(call.id) for call in calls)
        native = {self._model: storable(message.native or {})} if keep else None
        return Message(
            "assistant", well_formed(message.text), well_formed(message.reasoning), calls, native=native
        )

    async def _exchange(self, body: Document, on_text: Callable[[str], None] | None) -> Reply:
        """Send one request until it is answered. It changes nothing, so it is safe to repeat."""
        retries = 0
        while True:
            if self._throttle:
                await self._throttle()
            sent = {name: value for name, value in body.items() if name not in self._refused_fields}
            try:
                document = await self._endpoint.post(encode(sent), self._assembler(), on_text)
                self._answered = True
                with reading_reply():
                    return self._read(document)
            except Failure as failure:
                if failure.cause is FailureCause.CONTEXT_FULL:
                    return Reply(Message("assistant"), "truncated")
                ours = sent.keys() & self.optional_fields - self._settings.options.keys()
                if refused := failure.blamed_field(ours):
                    self._refused_fields.add(refused)
                    continue
                wait = backoff.seconds_to_wait(retries, failure.headers)
                if not self._worth_retrying(failure, retries) or wait > backoff.LONGEST_ASKED_WAIT:
                    self._gave_up = True
                    raise self._error(failure, retries) from None
            await sleep(wait)
            retries += 1

    def _worth_retrying(self, failure: Failure, retries: int) -> bool:
        """A mistyped address costs one round of waiting, not one for every trial."""
        never_there = isinstance(failure, Unreachable) and self._gave_up and not self._answered
        return (
            failure.cause is FailureCause.TRANSIENT and retries < self._settings.retries and not never_there
        )

    def _error(self, failure: Failure, retries: int) -> ProviderError:
        words = " ".join(self._endpoint.access.scrub(failure.message).split())[:_LONGEST_QUOTE]
        quote = "".join(char if char.isprintable() else " " for char in words)
        if failure.status:
            quote = f"HTTP {failure.status}: {quote}"
        where = f"{self._model} at {self._endpoint.host}"
        if advice := self._setup_advice(failure):
            return ProviderSetupError(f"{where}: {advice} ({quote})")
        attempts = f" after {retries + 1} attempts" if retries else ""
        return ProviderError(f"{where} failed{attempts}: {quote}")

    def _setup_advice(self, failure: Failure) -> str | None:
        """What to change, if every other request would fail in the same way."""
        access = self._endpoint.access
        if failure.cause is FailureCause.KEY and access.key:
            return f"the API key in {access.key_variable} was refused"
        if failure.cause is FailureCause.KEY:
            return f"the server wants an API key; set {access.key_variable}"
        if failure.cause is FailureCause.MODEL:
            return "no such model there; check its name and the base URL"
        if failure.cause is FailureCause.CREDIT:
            return "the account has no credit left"
        if option := failure.blamed_field(self._settings.options):
            return f"the option {option!r} was refused"
        if failure.blamed_field(["max_tokens"]):
            return "the model allows less output; set the option 'max_tokens'"
        return None


def _object_schema(parameters: Document) -> Document:
    """The APIs refuse the bare `{}` that describes a tool without arguments."""
    return {"type": "object", "properties": {}, **parameters}
