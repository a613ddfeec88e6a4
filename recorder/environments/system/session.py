"""One trial on a system, and the steps of the `reset` and `setup` that come before it."""

import asyncio
import contextlib
import math
import re
import shutil
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from pathlib import Path

from providers.protocol import ToolSpec
from recorder.environments.processes import run_command
from recorder.environments.protocol import FaultAfterRead, OutcomeUnknown, RunningService, Session, ToolResult
from recorder.environments.system.driver import Driver, LateCalls
from recorder.environments.system.observer import off_loop
from recorder.environments.system.services.processes import ServiceProcesses, why_not_ready
from recorder.environments.system.settings import SetupStep
from recorder.environments.system.sources.settings import state_path
from recorder.environments.system.spec import Placeholders, SessionSpec
from recorder.errors import BadInput, TrialFault
from recorder.inputs.secrets import for_agent, masked_error
from recorder.records.coverage import BlindSpot, Unseen
from recorder.state.codec import Json
from recorder.state.paths import format_path
from recorder.suite.model import Fault, Suite
from recorder.text import shortened

_LONGEST_FAULT = 2400  # room for the end of a program's log
_LONG_READ_SECONDS = 1.0
_HELD_UP = BlindSpot(
    "the trial's time ran out while we waited for its state, as it does behind an uncommitted ALTER TABLE",
    "have the application commit, or raise `--timeout`",
    hides="ending",
)
_EXIT_SECONDS = 0.2


class SystemSession(Session):
    def __init__(self, spec: SessionSpec, suite: Suite, late: LateCalls | None) -> None:
        self.spec, self.variables, self.tools = spec, spec.variables, []
        self.processes = ServiceProcesses()
        self.works_in_background = any(service.command for service in spec.config.services.values())
        self.driver = Driver()
        self._suite, self._late = suite, late
        self._listed: Sequence[ToolSpec] = ()
        self._held_up = False

    async def wait_until_ready(self, names: Sequence[str]) -> None:
        spec, services = self.spec, self.spec.config.processes()

        async def wait(name: str) -> None:
            path, timeout = services[name].ready, spec.config.timeout
            ask = partial(why_not_ready, path, spec.site_of(name), spec.web(), timeout) if path else None
            await self.processes.by_name[name].wait_until_ready(ask, timeout, self.processes)

        try:
            async with asyncio.TaskGroup() as waits:
                for name in names:
                    waits.create_task(wait(name))
        except ExceptionGroup as faults:
            raise faults.exceptions[0] from None

    def drive(self, driver: Driver) -> None:
        self.driver, self.instructions = driver, self._shown(driver.instructions)
        self._follow_tools()

    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult:
        args = self.spec.placeholders.filled(args)  # the agent sees its folder by that name, so it may use it
        async with self.explaining_faults():
            if self._late and self._suite.policy(tool).effect != "read":
                result = await self._late.within(tool, self.driver.call(tool, args, math.inf), timeout)
            else:
                result = await self.driver.call(tool, args, timeout)
        return ToolResult(self.masked(result.value), self.masked(result.error))

    async def observe(self) -> Json:
        async with self.explaining_faults():
            with self._noting_a_long_wait():
                state = await self.spec.observer.observe(self.driver.ask)
            await self._check()
        try:
            with _brief_errors(self.spec.placeholders):
                await self.processes.check()
        except TrialFault as fault:
            raise FaultAfterRead(str(fault), state) from None
        return state

    def redirected(
        self, env: Mapping[str, str], cwd: Path | None = None, command: Sequence[str] = ()
    ) -> dict[str, str]:
        return self.spec.databases.redirected(env, cwd, command)

    def column_types(self) -> dict[str, str]:
        by_source = self.spec.databases.column_types() | self.spec.observer.column_types()
        return {
            format_path(state_path(path)) + pattern: kind
            for path, types in by_source.items()
            for pattern, kind in types.items()
        }

    def inject(self, faults: Sequence[Fault], on_fault: Callable[[str], None]) -> None:
        for stand_in in self.spec.stand_ins:
            stand_in.inject(faults, on_fault)

    def speak_to(self, service: str) -> RunningService:
        if (process := self.processes.by_name.get(service)) is None:
            return super().speak_to(service)
        process.is_agent = True
        return process

    def generated_values(self) -> Set[str]:
        return {value for stand_in in self.spec.stand_ins for value in stand_in.generated}

    async def blind_spots(self) -> Sequence[BlindSpot]:
        spots = [spot for stand_in in self.spec.stand_ins for spot in stand_in.blind_spots.elements()]
        spots += [_HELD_UP] if self._held_up else []
        logs = "".join(process.stderr() for process in self.processes.by_name.values())
        for spot in await self.spec.databases.blind_spots(
            any(each.sql for each in self.spec.config.sources().values())
        ):
            # A service may answer only "500", and name the cause in its log.
            spots.append(replace(spot, symptom="") if re.search(spot.symptom, logs) else spot)
        return spots

    def masked(self, value: Json) -> Json:
        return self.spec.placeholders.put_back(value)

    @contextlib.asynccontextmanager
    async def explaining_faults(self) -> AsyncIterator[None]:
        """If a service has ended, its log says more than a refused connection."""
        with _brief_errors(self.spec.placeholders):
            try:
                yield
            except TrialFault:
                await self.processes.check(wait=_EXIT_SECONDS)
                raise

    @contextlib.contextmanager
    def _noting_a_long_wait(self) -> Iterator[None]:
        """The agent waits while we read, so a timeout that cuts a long read short is not its failure."""
        began = time.monotonic()
        try:
            yield
        except asyncio.CancelledError:
            self._held_up |= time.monotonic() - began > _LONG_READ_SECONDS
            raise

    async def _check(self) -> None:
        """Raises `TrialFault` if the trial can no longer be trusted. The state may not show it."""
        await self.driver.check()
        self._follow_tools()
        if self._late:
            self._late.check()

    def _follow_tools(self) -> None:
        if self.driver.tools is not self._listed:
            self._listed = self.driver.tools
            self.tools = [
                ToolSpec(t.name, self._shown(t.description), self._shown(t.parameters)) for t in self._listed
            ]

    def _shown(self, value: Json) -> Json:
        return for_agent(self.masked(value))


@contextlib.contextmanager
def _brief_errors(placeholders: Placeholders) -> Iterator[None]:
    """A server's reply may be a whole page, so errors are cut to one line."""

    def brief(text: str) -> str:
        whole = masked_error(placeholders.put_back(text))  # cut last, or half a secret might stay
        line = " ".join(whole[: _LONGEST_FAULT * 10].split())
        return shortened(line, _LONGEST_FAULT)

    try:
        yield
    except BadInput as bad:
        raise BadInput(brief(bad.cause), bad.file, bad.place) from None
    except Unseen:
        raise
    except TrialFault as fault:
        raise TrialFault(brief(str(fault))) from None
    except OutcomeUnknown as unknown:
        raise OutcomeUnknown(brief(str(unknown)), still_running=unknown.still_running) from None


async def run_steps(
    steps: Sequence[SetupStep], session: SystemSession, suite_file: Path, env: Mapping[str, str]
) -> None:
    """A command runs in the suite's folder, with `env`."""
    timeout = session.spec.config.timeout
    for step in steps:
        async with session.explaining_faults():
            try:
                if step.command:
                    await run_command(step.command, suite_file.parent, env, timeout)
                elif step.path is not None:
                    request = session.spec.site.request(step.method, step.path, step.headers, step.body)
                    await session.spec.web().require(request, timeout, step.accept)
                elif step.sql is not None:
                    from recorder.databases.dialects import run_sql  # slow to import

                    texts = [step.sql] if isinstance(step.sql, str) else step.sql
                    database = step.database or session.variables["TRIAL_DATABASE_URL"]
                    await off_loop(partial(run_sql, texts, database, suite_file), timeout)
                elif step.rows is not None:
                    from recorder.databases.row_writes import put_rows  # It is slow to import.

                    database = step.database or session.variables["TRIAL_DATABASE_URL"]
                    await off_loop(partial(put_rows, step.rows, database, suite_file), timeout)
                elif step.file is not None:
                    _write_file(Path(session.variables["TRIAL_DIR"]), step.file, step.text)
                else:
                    await session.driver.ask(str(step.tool), step.args, as_text=True)
            except (TrialFault, OutcomeUnknown) as fault:
                raise TrialFault(f"the reset failed: {fault}") from None


def _write_file(trial_dir: Path, name: str, text: str | None) -> None:
    try:
        if trial_dir not in (file := (trial_dir / name).resolve()).parents:
            raise TrialFault(f"{name} is not inside the trial's folder")
        if text is not None:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8", newline="")
        elif file.is_dir():
            shutil.rmtree(file)
        else:
            file.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        raise TrialFault(f"{name} cannot be written ({error})") from None
