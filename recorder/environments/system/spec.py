"""Fills in a suite's settings with one trial's folder, ports, database and task."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING

from recorder.environments.processes import HOST
from recorder.environments.system.databases import TrialDatabases
from recorder.environments.system.observer import Observer
from recorder.environments.system.services.settings import SERVE, port_variable, url_variable
from recorder.environments.system.services.stand_in import StandIn
from recorder.environments.system.settings import (
    TRIAL_DATABASE_URL,
    TRIAL_PORT,
    SetupStep,
    SystemConfig,
    steps_of,
)
from recorder.environments.system.sources.settings import StateSource
from recorder.inputs.secrets import expand, learn, map_texts
from recorder.state.codec import Json, dumps, to_text
from recorder.state.paths import format_path
from recorder.suite.model import Section, Suite, Task

if TYPE_CHECKING:
    from recorder.environments.system.http_client import HttpClient, Site


class Placeholders:
    """A trial's folder and port differ in each trial, so what is recorded has `${NAME}` in their place."""

    def __init__(
        self, variables: Mapping[str, str], ports: Iterable[str] = (), of_a_copy: bool = True
    ) -> None:
        """`ports` names the variables that hold one. The name of a database is replaced only `of_a_copy`."""
        names = [*(("TRIAL_DB_PATH", "TRIAL_DB_NAME") if of_a_copy else ()), "TRIAL_DIR"]
        self._usable = {f"${{{name}}}": variables[name] for name in names if name in variables}
        for name in ports:  # never the bare number, which ordinary data may hold
            self._usable |= {
                f"{host}:${{{name}}}": f"{host}:{variables[name]}" for host in (HOST, "localhost")
            }
        self._shown = {url: TRIAL_DATABASE_URL} if (url := variables.get("TRIAL_DATABASE_URL")) else {}
        self._shown |= {real: name for name, real in self._usable.items()}
        self._serialised = [dumps(real)[1:-1] for real in self._shown]

    def put_back(self, value: Json) -> Json:
        """Replaces real values by their names. A value that holds none is returned as it is."""
        data = dumps(value)
        return _replaced(value, self._shown) if any(real in data for real in self._serialised) else value

    def filled(self, value: Json) -> Json:
        """Fills the names in again in an agent's arguments, but never the URL, which may hold a password."""
        return _replaced(value, self._usable)


def _replaced(value: Json, texts: Mapping[str, str]) -> Json:
    return map_texts(
        value, lambda text: reduce(lambda so_far, pair: so_far.replace(*pair), texts.items(), text)
    )


class WrittenSettings:
    """The settings with every `${NAME}` still in place, and the ports that they call for."""

    def __init__(self, config: SystemConfig, suite_file: Path) -> None:
        self.config, self.suite_file = config, suite_file
        self.keys = _as_written(config)
        self.text = to_text(self.keys)
        for service in self.keys.get("services", {}).values():
            if "http" in service:  # a route's reply is filled in for each request
                service["http"] = {}
        self.sources = {path: _as_written(source) for path, source in config.sources().items()}
        self.with_ports = [SERVE] * bool(config.serve or TRIAL_PORT in self.text) + [*config.services]

    def addresses(self, ports: Mapping[str, int]) -> dict[str, str]:
        """The variables that lead to each service."""
        variables = {port_variable(name): str(port) for name, port in ports.items()}
        for name, service in self.config.services.items():
            variables[url_variable(name)] = f"{'smtp' if service.smtp else 'http'}://{HOST}:{ports[name]}"
        return variables

    def placeholders(self, variables: Mapping[str, str], of_a_copy: bool = True) -> Placeholders:
        return Placeholders(variables, map(port_variable, self.with_ports), of_a_copy)


class SessionSpec:
    """One trial's settings, with every `${NAME}` filled in, and what will read its state."""

    def __init__(
        self,
        written: WrittenSettings,
        suite: Suite,
        task: Task,
        setup: Sequence[SetupStep],
        variables: Mapping[str, str],
        databases: TrialDatabases,
        web: Callable[[], "HttpClient"],
    ) -> None:
        """Starts nothing. Raises ValueError for a mistake in the settings."""
        self.variables, self.databases, self.web = variables, databases, web
        self.placeholders = written.placeholders(variables, bool(databases.main))
        fill = partial(expand, file=written.suite_file, own=variables)
        sources, steps = fill([written.sources, [*map(_as_written, setup)]])
        self.config = written.config
        if "${" in written.text:  # checking the settings again takes a tenth of a short trial
            self.config = type(written.config).model_validate(fill(written.keys))
        self.steps = [*steps_of(self.config.reset), *map(SetupStep.model_validate, steps)]
        self._check_requests()
        self.stand_ins = [self._stand_in(name, written) for name in self.config.stand_in_paths()]
        filled = {path: StateSource.model_validate(source) for path, source in sources.items()}
        self.observer = self._observer(filled, suite, task)
        if self.config.basic_auth:
            learn(self.config.basic_token(), "${basic_auth}", withheld=True)

    @cached_property
    def site(self) -> "Site":
        from recorder.environments.system.http_client import Site  # httpx is slow to import

        served = f"http://{HOST}:{self.variables['TRIAL_PORT']}" if self.config.serve else None
        return Site(self.config.server_url() or served, self.config.all_headers())

    def site_of(self, service: str) -> "Site":
        from recorder.environments.system.http_client import Site

        return self.site if service == SERVE else Site(self.variables[url_variable(service)], {})

    def _check_requests(self) -> None:
        if self.config.server_url() or self.config.all_headers():
            _ = self.site  # making it checks the address and the headers
        for step in self.steps:
            if step.path is not None:
                self.site.request(step.method, step.path, step.headers)
            if (step.sql, step.rows) != (None, None) and not (step.database or self.config.database):
                raise ValueError("a step with sql needs a database, its own or the environment's")

    def _stand_in(self, name: str, written: WrittenSettings) -> StandIn:
        """Makes a stand-in. Its kind is imported only when needed, since its server is slow to import."""
        if (service := written.config.services[name]).smtp:
            from recorder.environments.system.services.smtp import SmtpStandIn

            return SmtpStandIn(name)
        from recorder.environments.system.services.http import HttpStandIn

        return HttpStandIn(name, service, self.variables, written.suite_file, self.config.timeout)

    def _observer(self, sources: Mapping[str, StateSource], suite: Suite, task: Task) -> Observer:
        timeout, server, paths = self.config.timeout, None, self.config.stand_in_paths()
        if any(source.asks_server for source in sources.values()):
            from recorder.environments.system.sources.server import ServerReader

            server = ServerReader(sources.values(), suite, task, self.web(), self.site, timeout)
        ours = self.databases.readers | {format_path(paths[each.name]): each.read for each in self.stand_ins}
        return Observer(sources, suite.file, timeout, self.placeholders.put_back, ours, server)


def _as_written(section: Section) -> dict[str, Json]:
    return section.model_dump(by_alias=True, exclude_unset=True)
