"""Serves the inspector to a browser on this machine."""

import asyncio
import logging
import os
import shlex
import socket
import subprocess

from aiohttp import web
from aiohttp.typedefs import Handler
from textual_serve.server import Server

from inspector.launching import own_command
from inspector.models.targets import find_target
from recorder.errors import BadInput
from recorder.store.database import Store

_HOST = "127.0.0.1"


class _LocalServer(Server):
    async def _make_app(self) -> web.Application:
        app = await super()._make_app()
        app.middlewares.append(self._own_pages_only)
        return app

    @web.middleware
    async def _own_pages_only(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Any site that is open in the browser could otherwise connect to loopback and press keys."""
        names = {f"{name}:{self.port}" for name in (_HOST, "localhost")}
        origin = request.headers.get("Origin", f"http://{request.host}").removeprefix("http://")
        if request.host not in names or origin not in names:
            raise web.HTTPForbidden(text=f"Open {self.public_url} instead.")
        response = await handler(request)
        # The page would fetch a font from the internet, and wait for it where there is none.
        own_styles = f"style-src 'unsafe-inline' {self.public_url}; frame-ancestors 'none'"
        response.headers["Content-Security-Policy"] = own_styles
        return response

    async def on_startup(self, app: web.Application) -> None:
        print(f"The inspector is at {self.public_url} (Ctrl-C stops it)", flush=True)

    def initialize_logging(self) -> None:
        logging.getLogger("asyncio").setLevel(logging.ERROR)  # it warns of each open tab at Ctrl-C


def serve(location: str | None, target: str | None, reviewer: str | None, port: int) -> None:
    """Each browser tab gets an inspector of its own."""
    if target:
        with Store(location) as store:
            find_target(store, target)  # a tab could not say what is wrong
    try:
        with socket.create_server((_HOST, port)) as probe:
            port = probe.getsockname()[1]
    except OSError as error:
        raise BadInput(f"port {port} cannot be used: {os.strerror(error.errno or 0)}") from None
    options = [*([f"--reviewer={reviewer}"] if reviewer else []), *(["--", target] if target else [])]
    arguments, environment = own_command(location, "view", *options)
    os.environ.update(environment)
    command = subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
    asyncio.set_event_loop(asyncio.new_event_loop())
    _LocalServer(command, _HOST, port, "trialscope").serve()
