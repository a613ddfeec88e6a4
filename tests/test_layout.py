"""Rules that hold for the project as a whole."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

from inspector.cli import SECTIONS

ROOT = Path(__file__).resolve().parents[1]
PAGES = [
    ROOT / "README.md",
    *(p for top in ("docs", "examples", "sample_runs") for p in (ROOT / top).rglob("*.md")),
]
COMMANDS = [name for section in SECTIONS.values() for name in section]


def imported_by(folder):
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield file, f"{node.module}."
            elif isinstance(node, ast.Import):
                yield from ((file, f"{alias.name}.") for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "barred"),
    [
        ("providers", ("recorder.", "inspector.")),
        ("recorder", ("inspector.", "textual.", "click.")),
        ("recorder/state", ("recorder.judging.", "recorder.store.", "recorder.running.", "recorder.suite.")),
        ("recorder/judging", ("recorder.store.", "recorder.running.", "recorder.environments.")),
        ("recorder/environments", ("recorder.store.", "recorder.running.")),
        ("recorder/store", ("recorder.running.", "recorder.review.", "recorder.formats.")),
    ],
)
def test_imports_run_one_way(folder, barred):
    assert [(file, module) for file, module in imported_by(folder) if module.startswith(barred)] == []


def test_help_loads_no_heavy_library():
    program = (
        "import sys, inspector.cli as c; c.trialscope(['-h'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "inspector.cli" in loaded.split()
    assert not {"sqlalchemy", "textual", "pydantic", "openai", "anthropic"} & set(loaded.split())


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_takes_a_store_and_is_in_the_reference(cli, name):
    assert "--store" in cli(name, "--help").out
    assert f"`{name}" in (ROOT / "docs" / "commands.md").read_text()


def test_links_in_the_docs_lead_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    ]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_shell_completes_commands_and_flags(cli, monkeypatch):
    def completions(words):
        monkeypatch.setenv("_TRIALSCOPE_COMPLETE", "bash_complete")
        monkeypatch.setenv("COMP_WORDS", words)
        monkeypatch.setenv("COMP_CWORD", str(len(words.split()) - 1))
        return [line.partition(",")[2] for line in cli("unused").out.split()]

    assert completions("trialscope rep") == ["report"]
    assert completions("trialscope run --rep") == ["--repeats"]
    assert completions("trialscope label x --as esc") == ["escalate"]
