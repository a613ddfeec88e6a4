"""The JSON Schema of a suite file, for editors. The loader checks more than a schema can say."""

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from recorder.environments import registry
from recorder.state.codec import Json
from recorder.suite.loading import SuiteFile
from recorder.suite.model import Section
from recorder.suite.templates import DatasetSource


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def suite_schema() -> dict[str, Json]:
    configs = {kind: registry.settings_class(kind) for kind in registry.BUILT_IN}
    models: list[type[Section]] = [SuiteFile, DatasetSource, *configs.values()]
    references, schema = models_json_schema(
        [(model, "validation") for model in models],
        schema_generator=_WithoutTitles,
    )
    definitions = schema["$defs"]

    def definition(model: type) -> dict[str, Json]:
        found: dict[str, Json] = definitions[references[model, "validation"]["$ref"].rpartition("/")[2]]
        return found

    for kind, config in configs.items():
        definition(config)["properties"]["kind"] = {"const": kind}
    suite = definitions.pop(SuiteFile.__name__)
    suite["properties"]["environment"] |= {
        "required": ["kind"],
        # Not an enum, since other packages can add kinds.
        "properties": {"kind": {"type": "string", "examples": list(configs)}},
        "allOf": [
            {"if": {"properties": {"kind": {"const": kind}}}, "then": references[config, "validation"]}
            for kind, config in configs.items()
        ],
    }
    suite["anyOf"] = [{"required": ["environment"]}, {"required": ["rules"]}]
    task, outcome, move, user, rule, after = (
        definitions[name]["properties"] for name in ("Task", "Alternative", "Move", "User", "Rule", "After")
    )
    turns = user["turns"]["anyOf"][0]["items"]
    says = task["says"]["items"], outcome["says"]["items"]
    names = suite["properties"]["name"], task["id"], task["tags"]["items"], outcome["name"], rule["id"]
    for text in (*names, move["say"], turns, after["user"], *says):
        _accept_numbers(text)
    # A placeholder may stand for a value of any type, so only a template's keys are checked.
    template = definition(DatasetSource)
    template["properties"] |= {
        name: {"description": each.get("description", "")} for name, each in task.items()
    }
    template["required"].append("id")
    tasks = suite["properties"]["tasks"]
    tasks["items"] = {
        "if": {"required": ["from"]},
        "then": references[DatasetSource, "validation"],
        "else": tasks["items"],
    }
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        **suite,
        "title": "trialscope suite",
        "$defs": definitions,
    }


def _accept_numbers(text: dict[str, Json]) -> None:
    """The loader reads a number here as the text that was typed."""
    if "anyOf" in text:
        text["anyOf"].append({"type": "number"})
    else:
        text["type"] = ["string", "number"]
