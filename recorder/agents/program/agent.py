"""Starts the user's program for each turn, and turns the way it ended into the trial's end."""

import asyncio
import json
import os
import shutil
import signal
from pathlib import Path
from urllib.parse import urlsplit

from providers.json_text import well_formed
from providers.protocol import Throttle
from recorder.agents.call_queue import messages_so_far, newest_prompt
from recorder.agents.program.process import Process, argv_for
from recorder.agents.relay.trial_front import RelayedAgent, TrialFront
from recorder.errors import BadInput
from recorder.inputs import secrets
from recorder.inputs.api_keys import masked_command
from recorder.records.coverage import BlindSpot, Unseen
from recorder.records.settings import RunSettings
from recorder.trial.live import LiveTrial

_NEED_THE_RELAY = {"prices": "--price", "rate_limit": "--rate-limit", "max_tokens": "--max-tokens"}
_SERVICE_SECONDS = 15
_KEPT_LINES, _KEPT_CHARACTERS = 20, 2000


class ProgramAgent(RelayedAgent):
    def __init__(self, settings: RunSettings, throttle: Throttle | None = None) -> None:
        _refuse_idle_flags(settings)
        self._folder, self._argv = Path(settings.folder or "."), command_of(settings)
        super().__init__(settings, throttle)

    async def answer(self, trial: LiveTrial, front: TrialFront) -> None:
        process, messages_file = Process(self._argv, self._folder), self.scratch / trial.id / "messages.json"
        try:
            async with process.running(self._variables(trial, front, messages_file)):
                await _wait_for(process, trial, front)
            code = process.exit_code()
        except BaseException:
            front.on_answer(_text(process.output.stdout))
            raise
        finally:
            shutil.rmtree(messages_file.parent, ignore_errors=True)
        answer = _text(process.output.stdout)
        if code:
            log = secrets.masked_error(front.masked(_text(process.output.stderr)))
            await end_in_crash(front, answer, how_it_ended(code, log), log)
        await front.end_turn(answer)

    def _variables(self, trial: LiveTrial, front: TrialFront, messages_file: Path) -> dict[str, str]:
        messages = messages_so_far(trial.events)
        messages_file.parent.mkdir()
        messages_file.write_text(json.dumps(messages), "ascii")
        given = {**os.environ, **trial.agent_variables()}
        variables = {
            **given,
            **trial.redirected(given, self._folder.absolute(), self._argv),
            "TRIALSCOPE_TRIAL": trial.id,
            "TRIALSCOPE_PROMPT": _fit_for_a_variable(newest_prompt(messages)),
            "TRIALSCOPE_SYSTEM": _fit_for_a_variable(trial.system),
            "TRIALSCOPE_MESSAGES": str(messages_file),
            **({} if self.own_tools else tool_addresses(front)),
        }
        return front.variables(variables, self._folder, self._argv)


def tool_addresses(front: TrialFront) -> dict[str, str]:
    return {"TRIALSCOPE_MCP_URL": f"{front.url}/mcp", "TRIALSCOPE_TOOLS_URL": f"{front.url}/tools"}


async def end_in_crash(front: TrialFront, answer: str, cause: str, log: str) -> None:
    """Ends the trial, and keeps the end of the agent's stderr in it."""
    try:
        await front.end_turn(answer, cause)
    finally:
        if tail := "\n".join(log.splitlines()[-_KEPT_LINES:])[-_KEPT_CHARACTERS:]:
            front.trial.note("info", f"the end of the agent's stderr:\n{tail}")


async def _wait_for(process: Process, trial: LiveTrial, front: TrialFront) -> None:
    """Waits for the program to end. One that only listens on a port never will, which is not its failure."""
    events, requests = len(trial.events), front.traffic.requests
    spot, waited, database_port = None, 0, trial.agent_variables().get("TRIAL_DB_PORT")
    try:
        while not (await asyncio.wait([process.output.over], timeout=1))[0]:
            is_silent = len(trial.events) == events and front.traffic.requests == requests
            port = await asyncio.to_thread(process.idle_port, database_port) if is_silent else None
            spot, waited = (_service_on(port), waited + 1) if port else (None, 0)
            if spot and waited >= _SERVICE_SECONDS:
                raise Unseen(spot)
    except asyncio.CancelledError:
        if spot and trial.deadline and trial.deadline.expired():
            trial.report(spot)
        raise


def _service_on(port: int) -> BlindSpot:
    return BlindSpot(
        f"the agent listens on port {port} and does not end, so it looks like a service",
        "start it under the environment's `services`, and say how to speak to it with "
        '`agent: {service: NAME, send: {path: /chat, json: {text: "${TRIALSCOPE_PROMPT}"}, reply: /reply}}`; '
        "`trialscope init --service CMD` writes such a suite",
        "ending",
    )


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


def _text(printed: bytearray) -> str:
    return printed.decode("utf-8-sig", "replace").replace("\r\n", "\n").strip()


def _fit_for_a_variable(text: str) -> str:
    return well_formed(text).replace("\0", "\ufffd")


def how_it_ended(code: int, log: str) -> str:
    how = (
        f"exited with code {code}"
        if code > 0
        else f"was killed by signal {-code} ({signal.strsignal(-code)})"
    )
    return f"the agent {how}: {log.splitlines()[-1][-300:].strip()}" if log else f"the agent {how}"
