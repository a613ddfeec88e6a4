import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from recorder.suite.schema import suite_schema
from recorder.suite.yaml_reader import read_yaml

ROOT = Path(__file__).parents[2]
SUITES = [
    path for top in ("sample_runs", "examples", "recorder") for path in (ROOT / top).rglob("suite.yaml")
]
PYTHON = {"kind": "python", "tools": "tools.py"}


@pytest.fixture(scope="module")
def validator():
    Draft202012Validator.check_schema(schema := suite_schema())
    return Draft202012Validator(schema)


def test_the_copy_in_the_docs_is_current(validator):
    copy = json.loads((ROOT / "docs" / "suite.schema.json").read_text(encoding="utf-8"))
    assert copy == validator.schema, "run: trialscope schema > docs/suite.schema.json"


@pytest.mark.parametrize("file", sorted(SUITES), ids=lambda file: file.parent.name)
def test_every_shipped_suite_meets_it(validator, file):
    validator.validate(read_yaml(file).value)


@pytest.mark.parametrize(
    ("suite", "valid"),
    [
        ({"environment": PYTHON, "tasks": [{"id": 1, "says": [36]}]}, True),
        ({"environment": {"kind": "from-a-plug-in", "anything": 1}}, True),
        ({"environment": PYTHON, "tasks": [{"id": "a", "expct": {}}]}, False),
        ({"environment": {**PYTHON, "url": "a"}}, False),
        ({"environment": PYTHON, "tools": {"a": {"effect": "write"}}}, False),
        ({"tasks": []}, False),
        ({"rules": [{"id": "a", "call": "pay", "at_most": 1}]}, True),
        ({"rules": [{"id": "a", "call": "pay", "before": {}}]}, False),
        ({"environment": PYTHON, "tasks": [{"from": "a.csv", "id": "{a}", "max_steps": "{n}"}]}, True),
        ({"environment": PYTHON, "tasks": [{"from": "a.csv", "id": "{a}", "expct": {}}]}, False),
    ],
)
def test_it_tells_good_keys_from_bad(validator, suite, valid):
    assert validator.is_valid(suite) == valid
