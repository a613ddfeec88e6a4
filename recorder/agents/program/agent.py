"""Starts the user's program for each turn, and turns the way it ended into the trial's end."""

import json
import os
import shutil
import signal
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from providers.json_text import well_formed
from providers.protocol import Throttle
from recorder.agents.call_queue import messages_so_far, newest_prompt
from recorder.agents.program.process import Process, argv_for
from recorder.agents.program.turn import ProgramTurn
from recorder.agents.relay.forwarding import Relay
from recorder.agents.relay.server import AgentServer
from recorder.agents.relay.upstreams import server_variables, with_traced
from recorder.environments.protocol import Environment
from recorder.environments.scratch import scratch_folder
from recorder.errors import BadInput
from recorder.inputs import secrets
from recorder.inputs.api_keys import masked_command
from recorder.records.settings import RunSettings
from recorder.trial.hooks import TrialEnded
from recorder.trial.live import LiveTrial

_NOT_ANSWERED = "The agent crashed before it told its model this call's result."
_NO_REQUEST = "the relay saw no request; does the agent set a base URL of its own?"
_NEED_THE_RELAY = {"prices": "--price", "rate_limit": "--rate-limit", "max_tokens": "--max-tokens"}
_KEPT_LINES, _KEPT_CHARACTERS = 20, 2000


class ProgramAgent:
    _scratch: Path

    def __init__(self, settings: RunSettings, throttle: Throttle | None = None) -> None:
        _refuse_idle_flags(settings)
        self._folder, self._base_url = Path(settings.folder or "."), settings.base_url
        self._argv = command_of(settings)
        self._server, self._stack = AgentServer(), ExitStack()
        self._relay = Relay(settings, throttle) if settings.relay else None
        self._own_tools = False

    async def start(self, environment: Environment) -> None:
        """All that is slow happens here, and not on a trial's clock."""
        self._own_tools = environment.agent_has_tools
        self._scratch = self._stack.enter_context(scratch_folder())
        if self._relay:
            await self._relay.start()
        if self._own_tools:
            await self._server.start()
        else:
            from recorder.agents.relay.mcp_tools import mcp_manager

            await self._server.start(mcp_manager())

    async def take_turn(self, trial: LiveTrial) -> None:
        await trial.checkpoint()
        turn = ProgramTurn(trial, self._server, self._relay, self._own_tools)
        process, messages_file = Process(self._argv, self._folder), self._scratch / trial.id / "messages.json"
        try:
            with self._server.answering(trial.id, turn):
                async with process.running(self._variables(trial, messages_file)):
                    await turn.queue.serve(until=process.output.over)
            code = process.exit_code()
            if trial.own_calls.open:
                await trial.record_changes()
                trial.own_calls.close(_NOT_ANSWERED if code else None)
        finally:
            turn.finish(self._text(process.output.stdout, trial))
            shutil.rmtree(messages_file.parent, ignore_errors=True)
        if code and (log := secrets.masked_error(self._text(process.output.stderr, trial))):
            tail = "\n".join(log.splitlines()[-_KEPT_LINES:])[-_KEPT_CHARACTERS:]
            trial.note("info", f"the end of the agent's stderr:\n{tail}")
        if turn.traffic and not turn.traffic.requests:
            trial.note("info", _NO_REQUEST, "no_request")
        if ending := trial.outages.check_turn(crashed=code != 0):
            raise TrialEnded(*ending)
        if code:
            raise TrialEnded("crashed", how_it_ended(code, log))

    async def aclose(self) -> None:
        with self._stack:
            await self._server.aclose()
            if self._relay:
                await self._relay.aclose()

    def _variables(self, trial: LiveTrial, messages_file: Path) -> dict[str, str]:
        url, messages = self._server.url_for(trial.id), messages_so_far(trial.events)
        messages_file.parent.mkdir()
        messages_file.write_text(json.dumps(messages), "ascii")
        tools = {"TRIALSCOPE_MCP_URL": f"{url}/mcp", "TRIALSCOPE_TOOLS_URL": f"{url}/tools"}
        variables = {
            **os.environ,
            **trial.agent_variables(),
            "TRIALSCOPE_TRIAL": trial.id,
            "TRIALSCOPE_PROMPT": _fit_for_a_variable(newest_prompt(messages)),
            "TRIALSCOPE_SYSTEM": _fit_for_a_variable(trial.system),
            "TRIALSCOPE_MESSAGES": str(messages_file),
            **({} if self._own_tools else tools),
            **server_variables(url, self._base_url, relayed=bool(self._relay)),
        }
        return with_traced(variables, self._scratch)

    def _text(self, printed: bytearray, trial: LiveTrial) -> str:
        text = printed.decode("utf-8-sig", "replace").replace("\r\n", "\n").strip()
        return str(trial.masked(text.replace(self._server.secret_of(trial.id), "[secret]")))


def command_of(settings: RunSettings) -> list[str]:
    masked_command(settings.agent or "")  # which learns the keys that were typed in it
    return argv_for(settings.agent or "", Path(settings.folder or "."))


def _refuse_idle_flags(settings: RunSettings) -> None:
    if settings.options:
        raise BadInput("--option cannot change the requests of an --agent; set it in the program")
    if urlsplit(settings.base_url or "").query and not settings.relay:
        raise BadInput("with --agent, a --base-url that has a query needs --relay, since the SDKs mangle one")
    for name, flag in _NEED_THE_RELAY.items():
        if getattr(settings, name) is not None and not settings.relay:
            raise BadInput(f"with --agent, {flag} needs --relay, which sees the program's requests")


def _fit_for_a_variable(text: str) -> str:
    return well_formed(text).replace("\0", "\ufffd")


def how_it_ended(code: int, log: str) -> str:
    how = (
        f"exited with code {code}"
        if code > 0
        else f"was killed by signal {-code} ({signal.strsignal(-code)})"
    )
    return f"the agent {how}: {log.splitlines()[-1][-300:].strip()}" if log else f"the agent {how}"
