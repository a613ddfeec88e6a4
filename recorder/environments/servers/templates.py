"""`{name}` inside the JSON that a suite sends."""

from collections.abc import Mapping

from recorder.environments.servers.http_client import PLACEHOLDER, plain
from recorder.state.codec import Json, to_text
from recorder.state.values import ABSENT


def names_in(template: Json) -> list[str]:
    return list(dict.fromkeys(name for _, name in PLACEHOLDER.findall(to_text(template))))


def fill_json(template: Json, values: Mapping[str, Json], required: bool = False) -> Json:
    """A text that is one placeholder takes the value with its type.

    Where there is no value, its member is left out, or with `required` a ValueError is raised.
    """
    if isinstance(template, dict):
        members = {key: fill_json(member, values, required) for key, member in template.items()}
        return {key: member for key, member in members.items() if member is not ABSENT}
    if isinstance(template, list):
        return [item for member in template if (item := fill_json(member, values, required)) is not ABSENT]
    if not isinstance(template, str):
        return template
    for name in names_in(template):
        if required and values.get(name) is None:
            raise ValueError(f"{name} is required")
        if name not in values:
            return ABSENT
    if whole := PLACEHOLDER.fullmatch(template):
        return values[whole[2]]
    return PLACEHOLDER.sub(lambda found: plain(values[found[2]]), template)
