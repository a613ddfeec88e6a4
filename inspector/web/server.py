"""Serves the inspector to browsers on this machine. Each tab gets an inspector process of its own."""

import asyncio
import contextlib
import json
import logging
import os
import secrets
import shlex
import socket
import subprocess
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import aiohttp_jinja2
from aiohttp import web
from aiohttp.typedefs import Handler
from textual_serve.app_service import AppService
from textual_serve.server import Server, to_int

from inspector.launching import TAB_VARIABLE, ViewOptions, own_command
from inspector.models.places import find_place, place_in_link
from recorder.errors import BadInput, TrialscopeError
from recorder.review.decisions import reviewer_name
from recorder.store.database import Store

_HOST = "127.0.0.1"
_QUIT_SECONDS = 0.3


class _Tab(AppService):
    """What a page asks for goes in the environment, since the command passes through a shell."""

    launch: dict[str, Any]

    def _build_environment(self, width: int = 80, height: int = 24) -> dict[str, str]:
        return {**super()._build_environment(width, height), TAB_VARIABLE: json.dumps(self.launch)}

    async def stop(self) -> None:
        with contextlib.suppress(TimeoutError):  # one that is busy reads the request to quit later
            await asyncio.wait_for(super().stop(), _QUIT_SECONDS)


class _LocalServer(Server):
    def __init__(
        self, location: str | None, target: str | None, reviewer: str | None, options: ViewOptions, port: int
    ) -> None:
        arguments, environment = own_command(location, "view")
        os.environ.update(environment)
        command = subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
        super().__init__(command, _HOST, port, "trialscope", templates_path=Path(__file__).parent)
        self._location, self._target, self._options = location, target, options
        self._unclaimed_name: str | None = None
        """The first browser gets it. The others are asked for a name of their own."""
        with contextlib.suppress(BadInput):
            self._unclaimed_name = reviewer_name(reviewer)
        self._instance = secrets.token_hex(8)
        self._tabs: set[asyncio.Task[Any]] = set()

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
        response.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
        return response

    async def handle_index(self, request: web.Request) -> web.StreamResponse:
        await self._wanted(request.query)
        context = {"font_size": to_int(request.query.get("fontsize", ""), 16), "instance": self._instance}
        return aiohttp_jinja2.render_template("page.html", request, context)

    async def handle_websocket(self, request: web.Request) -> web.WebSocketResponse:
        target, options = await self._wanted(request.query)
        websocket = web.WebSocketResponse(heartbeat=15, timeout=_QUIT_SECONDS)
        await websocket.prepare(request)
        if not (reviewer := request.query.get("reviewer", "").strip() or None):
            reviewer, self._unclaimed_name = self._unclaimed_name, None
        tab = _Tab(
            self.command,
            write_bytes=websocket.send_bytes,
            write_str=websocket.send_str,
            close=websocket.close,  # type: ignore[arg-type]
            download_manager=self.download_manager,
        )
        options = replace(options, address=f"http://{request.host}/", reports_place="places" in request.query)
        tab.launch = {"target": target, "reviewer": reviewer, "options": asdict(options)}
        size = (to_int(request.query.get(name, ""), usual) for name, usual in (("width", 80), ("height", 24)))
        await tab.start(*size)
        reading = asyncio.create_task(self._process_messages(websocket, tab))
        self._tabs.add(reading)
        try:
            await asyncio.wait([reading])
        finally:
            self._tabs.discard(reading)
            await tab.stop()
        return websocket

    async def _wanted(self, query: Mapping[str, str]) -> tuple[str | None, ViewOptions]:
        """A link can name only what is in the store, where `view` would also open a file."""
        if not query.get("trial") and not query.get("run"):
            return self._target, self._options

        def find() -> tuple[str | None, ViewOptions]:
            with Store(self._location) as store:
                place = place_in_link(store, query)
            return place.trial or place.run.name, replace(self._options, place=dict(query))

        try:
            return await asyncio.to_thread(find)
        except TrialscopeError as error:
            raise web.HTTPNotFound(text=f"{error}\nThe inspector is at {self.public_url}") from None

    async def on_startup(self, app: web.Application) -> None:
        print(f"The inspector is at {self.public_url} (Ctrl-C stops it)", flush=True)

    async def on_shutdown(self, app: web.Application) -> None:
        for reading in self._tabs:  # aiohttp would wait for the tabs to be closed
            reading.cancel()

    def initialize_logging(self) -> None:
        for name in ("asyncio", "aiohttp.server"):  # they report each tab that is closed in mid-write
            logging.getLogger(name).setLevel(logging.CRITICAL)


def serve(
    location: str | None, target: str | None, reviewer: str | None, options: ViewOptions, port: int
) -> None:
    if target:
        with Store(location) as store:
            find_place(store, target, options.step)  # a tab could not say what is wrong
    try:
        with socket.create_server((_HOST, port)) as probe:
            port = probe.getsockname()[1]
    except OSError as error:
        raise BadInput(f"port {port} cannot be used: {os.strerror(error.errno or 0)}") from None
    asyncio.set_event_loop(asyncio.new_event_loop())
    _LocalServer(location, target, reviewer, options, port).serve()
