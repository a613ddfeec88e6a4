"""Starts the user's program for each turn, and turns the way it ended into the trial's end."""

import asyncio
import json
import os
import signal
import tempfile
from pathlib import Path

from providers.json_text import well_formed
from providers.protocol import Throttle
from recorder.agents.call_queue import messages_so_far, newest_prompt
from recorder.agents.program.process import Process, argv_for
from recorder.agents.program.relay import UPSTREAMS, Relay
from recorder.agents.program.server import AgentServer
from recorder.agents.program.turn import ProgramTurn
from recorder.errors import BadInput
from recorder.inputs.api_keys import Masks, unmasked_command
from recorder.records.settings import RunSettings
from recorder.trial.hooks import TrialEnded
from recorder.trial.live import LiveTrial

_NEED_THE_RELAY = {"prices": "--price", "rate_limit": "--rate-limit", "max_tokens": "--max-tokens"}
_KEPT_LINES, _KEPT_CHARACTERS = 20, 2000


class ProgramAgent:
    def __init__(self, settings: RunSettings, throttle: Throttle | None = None) -> None:
        _refuse_idle_flags(settings)
        command = unmasked_command(settings.agent or "")
        self._folder, self._base_url = Path(settings.folder or "."), settings.base_url
        self._masks = Masks(command)
        try:
            self._argv = argv_for(command, self._folder)
        except BadInput as error:
            raise BadInput(self._masks.in_output(str(error))) from None
        self._server = AgentServer()
        self._relay = Relay(settings, self._masks, throttle) if settings.relay else None
        self._direct = {
            name: upstream.address(settings.base_url)
            for name, upstream in UPSTREAMS.items()
            if self._base_url
        }

    async def take_turn(self, trial: LiveTrial) -> None:
        await trial.checkpoint()
        url = await self._server.url_for(trial.id)
        turn, process = ProgramTurn(trial, self._server, self._relay), Process(self._argv, self._folder)
        outages = turn.traffic.outages if turn.traffic else None
        try:
            with (
                tempfile.TemporaryDirectory(prefix="trialscope-", ignore_cleanup_errors=True) as scratch,
                self._server.answering(trial.id, turn),
            ):
                async with process.running(self._variables(trial, url, Path(scratch) / "messages.json")):
                    await turn.queue.serve(until=process.output.over)
        except asyncio.CancelledError:
            if outages and trial.deadline and trial.deadline.expired():
                outages.raise_if_spoilt(timed_out=True)
            raise
        finally:
            turn.finish(self._text(process.output.stdout, trial))
        code = process.exit_code()
        if code and (log := self._text(process.output.stderr, trial)):
            tail = "\n".join(log.splitlines()[-_KEPT_LINES:])[-_KEPT_CHARACTERS:]
            trial.note("info", f"the end of the agent's stderr:\n{tail}")
        if outages:
            outages.raise_if_spoilt(crashed=code != 0)
        if code:
            raise TrialEnded("crashed", _how_it_ended(code, log))
        if turn.traffic and not turn.traffic.requests:
            trial.note("info", "the relay saw no request; does the agent set a base URL of its own?")

    async def aclose(self) -> None:
        await self._server.aclose()
        if self._relay:
            await self._relay.aclose()

    def _variables(self, trial: LiveTrial, url: str, messages_file: Path) -> dict[str, str]:
        messages = messages_so_far(trial.events)
        messages_file.write_text(json.dumps(messages), "ascii")
        variables = {
            **os.environ,
            "TRIALSCOPE_TRIAL": trial.id,
            "TRIALSCOPE_PROMPT": _fit_for_a_variable(newest_prompt(messages)),
            "TRIALSCOPE_SYSTEM": _fit_for_a_variable(trial.system),
            "TRIALSCOPE_MESSAGES": str(messages_file),
            "TRIALSCOPE_MCP_URL": f"{url}/mcp",
            "TRIALSCOPE_TOOLS_URL": f"{url}/tools",
        }
        unproxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        if unproxied != "*":  # a proxy could not reach us, and would learn the secret
            hosts = ",".join(filter(None, (unproxied, "127.0.0.1")))
            variables |= {"NO_PROXY": hosts, "no_proxy": hosts}
        addresses = {name: f"{url}/{name}" for name in UPSTREAMS} if self._relay else self._direct
        for name, address in addresses.items():
            variables |= UPSTREAMS[name].variables(address, self._base_url)
        return variables

    def _text(self, printed: bytearray, trial: LiveTrial) -> str:
        text = printed.decode("utf-8-sig", "replace").replace("\r\n", "\n").strip()
        return self._masks.in_output(text.replace(self._server.secret_of(trial.id), "[secret]"))


def _refuse_idle_flags(settings: RunSettings) -> None:
    if settings.options:
        raise BadInput("--option cannot change the requests of an --agent; set it in the program")
    for name, flag in _NEED_THE_RELAY.items():
        if getattr(settings, name) is not None and not settings.relay:
            raise BadInput(f"with --agent, {flag} needs --relay, which sees the program's requests")


def _fit_for_a_variable(text: str) -> str:
    return well_formed(text).replace("\0", "\ufffd")


def _how_it_ended(code: int, log: str) -> str:
    how = (
        f"exited with code {code}"
        if code > 0
        else f"was killed by signal {-code} ({signal.strsignal(-code)})"
    )
    return f"the agent {how}: {log.splitlines()[-1][-300:].strip()}" if log else f"the agent {how}"
