"""A trial's folder and port have other names in each trial. What is recorded has `${NAME}` in their place.

Trials then start from equal states, and can be compared.
"""

from collections.abc import Mapping
from functools import reduce

from recorder.environments.observed.application import HOST
from recorder.environments.observed.settings import TRIAL_DATABASE_URL, TRIAL_DIR, TRIAL_PORT
from recorder.inputs.secrets import map_texts
from recorder.state.codec import Json, dumps


class Placeholders:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._usable = {TRIAL_DIR: variables["TRIAL_DIR"]}
        if port := variables.get("TRIAL_PORT"):  # never the bare number, which ordinary data may hold
            self._usable |= {f"{host}:{TRIAL_PORT}": f"{host}:{port}" for host in (HOST, "localhost")}
        url = variables.get("TRIAL_DATABASE_URL")
        self._shown = {url: TRIAL_DATABASE_URL} if url else {}
        self._shown |= {real: name for name, real in self._usable.items()}
        self._serialised = [dumps(real)[1:-1] for real in self._shown]

    def put_back(self, value: Json) -> Json:
        """Text or any JSON. It is returned as it is when it holds none of the names."""
        data = dumps(value)
        return _replaced(value, self._shown) if any(real in data for real in self._serialised) else value

    def filled(self, value: Json) -> Json:
        """For an agent's arguments. It can fill in no other variable, nor the database's password."""
        return _replaced(value, self._usable)


def _replaced(value: Json, texts: Mapping[str, str]) -> Json:
    return map_texts(
        value, lambda text: reduce(lambda so_far, pair: so_far.replace(*pair), texts.items(), text)
    )
