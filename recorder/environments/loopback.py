"""Servers of our own, which listen on loopback alone."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

from recorder.environments.processes import HOST
from recorder.errors import TrialFault

if TYPE_CHECKING:
    import uvicorn
    from starlette.types import ASGIApp


@contextlib.asynccontextmanager
async def listening(port: int, new_protocol: Callable[[], asyncio.Protocol]) -> AsyncIterator[None]:
    try:
        server = await asyncio.get_running_loop().create_server(new_protocol, HOST, port)
    except OSError as error:
        raise TrialFault(f"a port that was free a moment ago cannot be used ({error.strerror})") from None
    with contextlib.closing(server):
        yield


def web_server_settings(app: "ASGIApp") -> "uvicorn.Config":
    import uvicorn  # slow to import

    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="critical",  # its log would hold the secrets
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=3600,  # closing an idle connection can race with the client's next request
        timeout_graceful_shutdown=1,
    )
    config.load()
    return config
