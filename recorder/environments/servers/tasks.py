"""What a task may say about its server."""

from pathlib import Path

from recorder.environments.servers.settings import SetupStep, steps_of
from recorder.errors import BadInput
from recorder.state.codec import to_text
from recorder.suite.errors import read_section
from recorder.suite.model import Task
from recorder.suite.yaml_reader import parse_yaml


def setup_of(task: Task, suite_file: Path) -> list[SetupStep]:
    if task.state:
        raise BadInput("`state` is for the python kind; use `setup`", suite_file, f"task {task.id}")
    listed = task.setup if isinstance(task.setup, list) else [] if task.setup is None else [task.setup]
    try:
        return steps_of(
            [
                step
                if isinstance(step, str)
                else read_section(
                    SetupStep, step, parse_yaml(to_text({"setup": step}), suite_file), ("setup",), False
                )
                for step in listed
            ]
        )
    except BadInput as bad:
        raise BadInput(bad.cause, suite_file, f"task {task.id}") from None
