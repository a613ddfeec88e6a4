"""`@traced` reports a function's calls to the trial that is being recorded.

This runs in the agent's own Python, so it imports only the standard library and keeps to Python 3.9.
"""

from __future__ import annotations

import functools
import inspect
import json
import math
import os
import sys
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

if TYPE_CHECKING:
    from concurrent.futures import Future

F = TypeVar("F", bound=Callable[..., Any])
Report = Callable[[str, dict[str, Any]], "Future[dict[str, Any]]"]
"""Sends the start of a call (with no id) or its end (with the id that the start was given)."""

URL_VARIABLE = "TRIALSCOPE_CALLS_URL"
in_process: ContextVar[Report | None] = ContextVar("trialscope.in_process", default=None)
"""Set by the Python API, where the agent and the recorder share a process."""

_enclosing: ContextVar[str | None] = ContextVar("trialscope.enclosing", default=None)
_names: set[str] = set()
_AS_TEXT = ("datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid")
_DEEPEST = 40


class CallRefused(Exception):
    """A person refused this call at a breakpoint, or its trial is over. The function was not run."""


@overload
def traced(function: F, /) -> F: ...


@overload
def traced(*, name: str | None = None) -> Callable[[F], F]: ...


def traced(function: Any = None, /, *, name: str | None = None) -> Any:
    """Make each call a step, with the state read before and after it. Does nothing outside a recording.

    `name` is the tool's name, where that is not the function's.
    """
    if function is None:
        return functools.partial(traced, name=name)
    if not (inspect.isroutine(function) or isinstance(function, functools.partial)):
        kind = type(function).__name__
        raise TypeError(f"@traced takes a function, not a {kind}; put it below the other decorators")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return function  # its work is done after the call has returned
    tool = name or (function.func if isinstance(function, functools.partial) else function).__name__
    _names.add(tool)
    return (_async_wrapper if inspect.iscoroutinefunction(function) else _sync_wrapper)(function, tool)


def _sync_wrapper(function: F, tool: str) -> F:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (report := _reporter()) is None:
            return function(*args, **kwargs)
        # On an event loop's thread it must not wait for another call, which could then never end.
        start = _start(function, tool, args, kwargs, wait=not _on_event_loop())
        if (call := _admitted(report("", start).result())) is None:
            return function(*args, **kwargs)
        token = _enclosing.set(call)
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            report(call, _failure(error)).result()
            raise
        finally:
            _enclosing.reset(token)
        report(call, _success(result)).result()
        return result

    return cast(F, wrapper)


def _async_wrapper(function: F, tool: str) -> F:
    @functools.wraps(function)
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (report := _reporter()) is None:
            return await function(*args, **kwargs)
        starting = report("", _start(function, tool, args, kwargs, wait=_on_event_loop()))
        try:
            answer = await _answer(starting)
        except BaseException as error:
            starting.add_done_callback(functools.partial(_end_unstarted, report, _failure(error)))
            raise
        if (call := _admitted(answer)) is None:
            return await function(*args, **kwargs)
        token = _enclosing.set(call)
        try:
            result = await function(*args, **kwargs)
        except BaseException as error:
            ending = report(call, _failure(error))
            if not isinstance(error, GeneratorExit):
                await _answer(ending)
            raise
        finally:
            _enclosing.reset(token)
        await _answer(report(call, _success(result)))
        return result

    return cast(F, wrapper)


def _reporter() -> Report | None:
    url = os.environ.get(URL_VARIABLE)
    return in_process.get() or (functools.partial(_over_http, url) if url else None)


def _over_http(url: str, call: str, body: dict[str, Any]) -> Future[dict[str, Any]]:
    """A thread for each report, since in a pool the calls that wait could shut out the one that ends."""
    from concurrent.futures import Future

    answer: Future[dict[str, Any]] = Future()
    answer.set_running_or_notify_cancel()
    threading.Thread(target=lambda: answer.set_result(_post(f"{url}/{call}", body)), daemon=True).start()
    return answer


def _post(url: str, body: dict[str, Any]) -> dict[str, Any]:
    """A recorder that cannot be reached must not stop the agent, so every failure gives an empty answer."""
    from contextlib import closing
    from http.client import HTTPConnection
    from urllib.parse import urlsplit

    try:
        address = urlsplit(url)
        with closing(HTTPConnection(address.netloc)) as connection:
            connection.request("POST", address.path, json.dumps(body), {"content-type": "application/json"})
            response = connection.getresponse()
            return dict(json.load(response)) if response.status in (200, 410) else {}
    except Exception:
        return {}


async def _answer(future: Future[dict[str, Any]]) -> dict[str, Any]:
    if not _on_event_loop():  # Trio's, say
        return future.result()
    import asyncio

    return await asyncio.wrap_future(future)


def _on_event_loop() -> bool:
    try:
        return bool(sys.modules["asyncio"].get_running_loop())
    except (KeyError, RuntimeError):
        return False


def _admitted(answer: dict[str, Any]) -> str | None:
    if answer.get("error"):
        raise CallRefused(answer["error"])
    return answer.get("call")


def _end_unstarted(report: Report, failure: dict[str, Any], starting: Future[dict[str, Any]]) -> None:
    if starting.exception() is None and (call := starting.result().get("call")):
        report(call, failure)


def _start(function: Any, tool: str, args: Any, kwargs: Any, wait: bool) -> dict[str, Any]:
    try:
        signature = inspect.signature(function)
        given = dict(signature.bind(*args, **kwargs).arguments)
        for parameter in signature.parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                given.update(given.pop(parameter.name, {}))
    except (TypeError, ValueError):  # the call itself will say what is wrong
        given = kwargs
    shown = {key: _json_or(value, _type_name) for key, value in given.items() if key not in ("self", "cls")}
    return {"tool": tool, "args": shown, "parent": _enclosing.get(), "wait": wait, "traced": sorted(_names)}


def _success(result: object) -> dict[str, Any]:
    return {"result": _json_or(result, _text)}


def _failure(error: BaseException) -> dict[str, Any]:
    return {"error": f"{type(error).__name__}: {_text(error)}".removesuffix(": ")}


def _json_or(value: object, otherwise: Callable[[object], str]) -> Any:
    try:
        return _as_json(value, _DEEPEST)
    except Exception:
        return otherwise(value)


def _as_json(value: Any, depth: int) -> Any:
    """Raises for anything but data: a connection or a framework's context is no argument of the call."""
    if depth == 0:
        raise ValueError("nested too deeply")
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if hasattr(type(value), "__members__"):  # an Enum
        return _as_json(value.value, depth - 1)
    if isinstance(value, str) or type(value).__module__.partition(".")[0] in _AS_TEXT:
        return value.isoformat() if hasattr(value, "isoformat") else str(value)
    if isinstance(value, Mapping):
        return {str(key): _as_json(item, depth - 1) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [_as_json(item, depth - 1) for item in value]
    if hasattr(value, "model_dump"):
        return _as_json(value.model_dump(mode="json"), depth - 1)
    return {name: _as_json(getattr(value, name), depth - 1) for name in value.__dataclass_fields__}


def _type_name(value: object) -> str:
    return f"<{type(value).__name__}>"


def _text(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return _type_name(value)
