"""Starts a cluster on this machine, or joins one and checks that it can do the work."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypeAlias

import dask.config
from distributed import Client, LocalCluster
from distributed.utils import silence_logging_cmgr

from recorder.cluster import local_worker
from recorder.errors import BadInput, describe
from recorder.store.database import Store
from recorder.store.liveness import this_machine

CONNECT_SECONDS = 10.0
WORKER_WAIT_SECONDS = 120.0
_LOOPBACK = "127.0.0.1"
_LOCAL_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.daemon": False,  # a tool may start processes of its own
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ": {},  # Dask would set these in our own environment
}


@dataclass(frozen=True, slots=True)
class Cluster:
    client: Any
    shares_files: bool

    async def workers(self) -> list[str]:
        return list(await self.client.nthreads())


Connect: TypeAlias = Callable[[Store], AbstractAsyncContextManager[Cluster]]


@asynccontextmanager
async def started(workers: int, _store: Store) -> AsyncIterator[Cluster]:
    with (
        tempfile.TemporaryDirectory(prefix="trialscope-", ignore_cleanup_errors=True) as folder,
        dask.config.set({**_LOCAL_SETTINGS, "temporary-directory": folder}),
    ):
        local: Any = LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
            security=True,  # or any user of this machine could run code on it
            memory_limit=0,
            preload=[local_worker.__name__],
            silence_logs=logging.CRITICAL,
            asynchronous=True,
        )
        try:
            with local_worker.ctrl_c_held_back():
                starting = asyncio.ensure_future(local)
                try:
                    await asyncio.shield(starting)
                finally:
                    await asyncio.wait([starting])  # Dask cannot close a worker that is half started
            async with _client(local) as client:
                yield Cluster(client, shares_files=True)
        finally:
            await local.close()


@asynccontextmanager
async def joined(address: str, store: Store) -> AsyncIterator[Cluster]:
    async with AsyncExitStack() as stack:
        # Dask logs a traceback for a scheduler that has gone, which we report in one line.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        try:
            client = _client(address)
            stack.push_async_callback(client.close)
            await client
        except (OSError, ValueError, TypeError) as error:
            hint = "; a remote cluster also needs a PostgreSQL store" if store.file else ""
            raise BadInput(f"the scheduler cannot be reached ({describe(error)}){hint}", address) from None
        await _check(client, address, store)
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
            yield Cluster(client, shares_files=False)


def _client(cluster: object) -> Any:
    return Client(  # type: ignore[no-untyped-call]
        cluster, asynchronous=True, set_as_default=False, timeout=CONNECT_SECONDS
    )


async def _check(client: Any, address: str, store: Store) -> None:
    try:
        await asyncio.wait_for(client.wait_for_workers(1), WORKER_WAIT_SECONDS)
    except TimeoutError:
        raise BadInput(f"no worker joined within {WORKER_WAIT_SECONDS:g} s", address) from None
    ours = version("trialscope")
    needed = f"the scheduler and each worker need trialscope {ours}"
    try:
        scheduler, workers = await client.run_on_scheduler(_identity), await client.run(_identity)
    except ImportError as error:
        raise BadInput(f"{needed} ({error})", address) from None
    for name, (theirs, _) in {"the scheduler": scheduler, **workers}.items():
        if theirs != ours:
            raise BadInput(f"{needed}, and {name} has {theirs}", address)
    if store.file and any(machine != this_machine() for _, machine in workers.values()):
        cause = "workers on other machines cannot write to a file; use PostgreSQL: --store postgresql://..."
        raise BadInput(cause, store.name)


def _identity() -> tuple[str, str]:
    return version("trialscope"), this_machine()
