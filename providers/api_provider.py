"""All that the model APIs have in common. A subclass only writes and reads its own format."""

from abc import ABC, abstractmethod
from asyncio import sleep
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from providers import backoff
from providers.endpoint import Assembler, Endpoint, reading_reply
from providers.failures import ADVICE, Blame, Failure, Unreachable, reply_instead, whose_fault
from providers.history import CallIds, is_portable, sendable
from providers.json_text import Document, encode, storable, well_formed, without_nulls
from providers.outages import Exchange, Outages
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
from providers.reasoning import reasoning_apart
from providers.tool_names import WireNames
from providers.tool_schemas import WireSchema, wire_schema
from providers.usage import priced

_RESERVED_OPTIONS = ("model", "messages", "input", "system", "instructions", "stream")
_OUTPUT_LIMITS = ("max_completion_tokens", "max_output_tokens")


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
        return await self.complete_watched(request, Outages())

    async def complete_watched(self, request: Request, outages: Outages) -> Reply:
        """Tells `outages` of each attempt."""
        names = WireNames(tool.name for tool in request.tools)
        schemas = {tool.name: wire_schema(tool.parameters) for tool in request.tools}
        tools = [
            ToolSpec(names.to_wire(t.name), t.description, schemas[t.name].schema) for t in request.tools
        ]
        messages = [_with_arguments(said, schemas, WireSchema.to_wire) for said in request.messages]
        body = self._write(request.system, sendable(messages, names, self._model), tools)
        reply = await self._exchange(self._with_options(body), request, outages)
        message = self._from_wire(reply.message, names, request.messages)
        message = reasoning_apart(_with_arguments(message, schemas, WireSchema.from_wire))
        return replace(reply, message=message, usage=priced(reply.usage, self._settings.prices))

    async def aclose(self) -> None:
        await self._endpoint.client.close()

    def _with_options(self, body: Document) -> Document:
        """An option that is null removes its field. Tools that the server runs itself join the suite's."""
        options = self._settings.options
        tools = [*body.get("tools", ()), *(options.get("tools") or ())]
        ours = {"model": self._name, "stream": self._settings.stream}
        return without_nulls({**ours, **body, **options, "tools": tools or None})

    def _from_wire(self, message: Message, names: WireNames, earlier: Sequence[Message]) -> Message:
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

    async def _exchange(self, body: Document, request: Request, outages: Outages) -> Reply:
        """Send one request until it is answered. It changes nothing, so it is safe to repeat."""
        retries = 0
        while True:
            if self._throttle:
                with outages.held_back():
                    await self._throttle()
            sent = {name: value for name, value in body.items() if name not in self._refused_fields}
            try:
                with outages.watching(self._endpoint.host) as exchange:
                    return await self._attempt(sent, request, exchange)
            except Failure as failure:
                first = all(said.role != "assistant" for said in request.messages)
                fault = whose_fault(failure, first_request=first)
                if reply := reply_instead(failure, fault):
                    return reply
                ours = sent.keys() & self.optional_fields - self._settings.options.keys()
                if fault is Blame.REQUEST and (refused := failure.names_field(ours)):
                    self._refused_fields.add(refused)
                    continue
                wait = backoff.seconds_to_wait(retries, failure.headers)
                if not (fault is Blame.OUTAGE and self._worth_retrying(failure, retries, wait)):
                    self._gave_up = True
                    raise self._error(failure, fault, retries) from None
            await sleep(wait)
            retries += 1

    async def _attempt(self, body: Document, request: Request, exchange: Exchange) -> Reply:
        assembler, shown = self._assembler(), ""

        def on_event() -> None:
            nonlocal shown
            exchange.heard()
            if request.on_text and assembler.text != shown:
                shown = assembler.text
                request.on_text(well_formed(shown))

        try:
            document = await self._endpoint.post(encode(body), assembler, on_event)
            self._answered = True
            with reading_reply():
                reply = self._read(document)
        except Failure as failure:
            failure.message = self._endpoint.access.scrub(failure.message)
            exchange.failed(failure)
            raise
        exchange.answered()
        return reply

    def _worth_retrying(self, failure: Failure, retries: int, wait: float) -> bool:
        """A mistyped address costs one round of waiting, not one for every trial."""
        never_there = isinstance(failure, Unreachable) and self._gave_up and not self._answered
        return retries < self._settings.retries and wait <= backoff.LONGEST_ASKED_WAIT and not never_there

    def _error(self, failure: Failure, fault: Blame, retries: int) -> ProviderError:
        where = f"{self._model} at {self._endpoint.host}"
        if advice := self._setup_advice(failure, fault):
            return ProviderSetupError(f"{where}: {advice} ({failure.quoted()})")
        attempts = f" after {retries + 1} attempts" if retries else ""
        return ProviderError(f"{where} failed{attempts}: {failure.quoted()}")

    def _setup_advice(self, failure: Failure, fault: Blame) -> str | None:
        """What to change, if every other request would fail in the same way."""
        access, options = self._endpoint.access, self._settings.options
        if fault is Blame.KEY and access.key:
            return f"the API key in {access.key_variable} was refused"
        if fault is Blame.KEY:
            return f"the server wants an API key; set {access.key_variable}"
        if fault is Blame.REQUEST and (option := failure.names_field(options)):
            return f"the option {option!r} was refused"
        if fault is Blame.OUTPUT_LIMIT or (fault is Blame.REQUEST and failure.names_field(["max_tokens"])):
            name = next((name for name in _OUTPUT_LIMITS if name in options), "max_tokens")
            return f"{ADVICE[Blame.OUTPUT_LIMIT]}; set the option {name!r} lower, with --option {name}=N"
        return ADVICE.get(fault)


def _with_arguments(
    message: Message, schemas: Mapping[str, WireSchema], convert: Callable[[WireSchema, str], str]
) -> Message:
    if not any(call.name in schemas and schemas[call.name].renames for call in message.calls):
        return message
    calls = (
        replace(call, arguments=convert(schemas[call.name], call.arguments)) if call.name in schemas else call
        for call in message.calls
    )
    return replace(message, calls=tuple(calls))
