"""Starts a watch and, if it is given one, its agent. It lasts until the agent ends or it is cancelled."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from providers.access import NO_KEY
from recorder.agents.program.agent import command_of, how_it_ended
from recorder.agents.program.process import Process
from recorder.agents.relay.client import Relay
from recorder.agents.relay.server import AgentServer
from recorder.agents.relay.upstreams import Routes, with_traced
from recorder.environments.processes import Streams
from recorder.environments.protocol import through_relay
from recorder.environments.registry import create_environment
from recorder.environments.scratch import scratch_folder
from recorder.judging.judge import Judge
from recorder.records.runs import RunRecord, new_id
from recorder.records.settings import RunSettings
from recorder.runs.coverage import RELAY_UNUSED, weigh_run, writes_elsewhere
from recorder.runs.progress import Progress
from recorder.runs.recovery import close_abandoned_trials, owning
from recorder.runs.supervisor import Supervisor
from recorder.runs.watch.requests import WatchFront
from recorder.runs.watch.trials import WatchedTrials
from recorder.store import steering
from recorder.store.database import Store
from recorder.store.runs import check_name, get_run, insert_run
from recorder.store.search import index_run
from recorder.suite.checks import watched_checks
from recorder.suite.loading import load_suite
from recorder.trial.shared_system import SharedSystem


@dataclass(slots=True)
class Watched:
    run: RunRecord
    interrupted: bool = False
    crash: str | None = None
    """How the agent ended, if not with code 0."""
    warnings: tuple[str, ...] = ()


class Watch:
    _routes: Routes
    _scratch: Path
    """`_start_relay` sets both."""

    def __init__(self, settings: RunSettings, idle: float, streams: Streams = (0, 1, 2)) -> None:
        """Prepare a watch whose conversations end after `idle` quiet seconds. `streams` are the agent's."""
        self._settings, self._idle, self._streams = settings, idle, streams
        self._suite = load_suite(Path(settings.suite_file), "environment")
        self._environment = create_environment(self._suite)
        self._argv = command_of(settings) if settings.agent else None
        self._server = AgentServer()

    async def record(
        self, location: str | None, name: str | None, breakpoints: Sequence[str], progress: Progress
    ) -> Watched:
        """Watch until the agent ends or this is cancelled. Either way the open conversations are judged."""
        if name is not None:
            check_name(name)
        settings, suite = self._settings, self._suite
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._environment.stop)
            front = await self._start_relay(stack, progress)
            outer = through_relay.set(self._with_relay)
            stack.callback(through_relay.reset, outer)
            session = await stack.enter_async_context(self._environment.open_in_place(suite))
            system = SharedSystem(session, Judge(watched_checks(suite)), suite.settle, progress.warn)
            await system.start()
            system.judge = Judge(replace(system.judge.checks, types=session.column_types()))
            store = stack.enter_context(Store(location, create=True))
            run = RunRecord(
                name or f"{suite.name}-watch",
                settings.agent_name,
                suite.name,
                status="running",
                settings=settings.to_json(),
                breakpoints=list(breakpoints),
            )
            with store.writing() as connection:
                run = insert_run(store, connection, run, (), exact_name=name is not None)
            with owning(store, run):
                watched = await self._follow(store, run, system, front, progress)
                close_abandoned_trials(store, run)  # those that a failed write left behind
                watched.warnings += tuple(await asyncio.to_thread(weigh_run, store, run))
                await asyncio.to_thread(index_run, store, run)
                steering.let_go(store, run.id, "finished")
            watched.run = get_run(store, run.id)
            return watched

    async def _start_relay(self, stack: AsyncExitStack, progress: Progress) -> WatchFront:
        """The relay comes first, since the services are given its address."""
        relay, key = Relay(replace(self._settings, relay=True)), new_id()
        stack.push_async_callback(relay.aclose)
        stack.push_async_callback(self._server.aclose)
        await relay.start()
        await self._server.start()
        front = WatchFront(relay, self._server.url_for(key), progress)
        stack.enter_context(self._server.answering(key, front))
        self._routes, self._scratch = front.traffic.routes, stack.enter_context(scratch_folder())
        return front

    def _with_relay(self, env: Mapping[str, str], cwd: Path, command: Sequence[str]) -> dict[str, str]:
        return with_traced({**env, **self._routes.variables(env, cwd, command)}, self._scratch)

    async def _follow(
        self, store: Store, run: RunRecord, system: SharedSystem, front: WatchFront, progress: Progress
    ) -> Watched:
        watched = Watched(run)
        supervisor = Supervisor(store, run, self._settings, progress=progress)
        trials = WatchedTrials(store, run, self._suite, system, supervisor, progress)
        front.begin(trials)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(trials.close)
            stack.push_async_callback(self._server.aclose)
            stack.callback(front.traffic.stop)
            variables = self._environment.agent_variables(system.session)
            if not self._argv:  # a stand-in would replace the key in the agent's own environment
                shown = variables | self._routes.variables({**os.environ, **variables}, Path.cwd())
                progress.listening({key: value for key, value in shown.items() if value != NO_KEY})
            progress.started(run, 0)
            keeping_up = asyncio.create_task(trials.keep_up(self._idle))
            cancelled = asyncio.create_task(supervisor.poll_orders(lambda: None))
            try:
                watched.crash = await self._wait(variables, cancelled)
            except asyncio.CancelledError:
                watched.interrupted = True
            finally:
                keeping_up.cancel()
                cancelled.cancel()
                await asyncio.wait([keeping_up, cancelled])
        if not front.traffic.requests:
            watched.warnings = (RELAY_UNUSED,)
        elif trials.made_calls and not system.has_changed:
            watched.warnings = (writes_elsewhere(bool(self._suite.environment.get("agent_env"))),)
        watched.warnings += tuple(
            str(spot) for spot in dict.fromkeys(await system.session.blind_spots()) if not spot.symptom
        )
        return watched

    async def _wait(self, variables: dict[str, str], cancelled: asyncio.Task[None]) -> str | None:
        """Run the agent, if there is one, until the watch ends. Returns how it ended, if it crashed."""
        if self._argv is None:
            await cancelled
            return None
        folder = Path(self._settings.folder or ".")
        process = Process(self._argv, folder, self._streams)
        async with process.running(self._with_relay({**os.environ, **variables}, folder, self._argv)):
            await asyncio.wait([process.output.over, cancelled], return_when=asyncio.FIRST_COMPLETED)
        code = 0 if cancelled.done() else process.exit_code()
        return how_it_ended(code, "") if code else None
