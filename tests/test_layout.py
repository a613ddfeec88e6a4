"""Rules that hold for the project as a whole."""

import ast
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest

from inspector.cli import SECTIONS

ROOT = Path(__file__).resolve().parents[1]
PAGES = [
    ROOT / "README.md",
    *(p for top in ("docs", "examples", "sample_runs") for p in (ROOT / top).rglob("*.md")),
]
COMMANDS = [name for section in SECTIONS.values() for name in section]


# Each part of the recorder imports only from those before it.
LAYERS = [
    "errors",
    "limits",
    "threads",
    "text",
    "state",
    "inputs",
    "records",
    "messages",
    "judging",
    "diagnosis",
    "suite",
    "databases",
    "environments",
    "replay",
    "trial",
    "agents",
    "store",
    "runs",
    "cluster",
    "review",
    "validation",
    "repair",
    "wording",
    "formats",
    "starter",
    "results",
    "api",
]
# Inside these folders too. Parts that share a place may not import each other.
INNER_LAYERS = {
    "agents": [
        "call_queue model",
        "conversation relay",
        "function program scripted_moves",
        "service",
        "participants",
    ],
    "messages": ["entries", "reader", "written", "wire"],
    "diagnosis": [
        "evidence mentions suspects",
        "trial_index",
        "calls opinion",
        "language",
        "first_lines",
        "diagnose",
    ],
    "databases": [
        "address catalog redirect scripts values",
        "state",
        "capture",
        "copies",
        "blocking sqlite postgres",
        "dialects",
        "private row_writes shared",
    ],
    "environments": [
        "protocol",
        "reaper scratch",
        "processes",
        "loopback",
        "python system",
        "sql http mcp tau_bench thinkingbox",
        "registry",
    ],
    "environments/system": [
        "driver http_client",
        "sources",
        "services",
        "observer settings",
        "databases",
        "spec",
        "session",
        "environment",
    ],
}
# A suite's `environment` has the keys of its kind, which only that kind knows.
ASK_THE_REGISTRY = {"recorder.suite.loading", "recorder.suite.schema"}
PACKAGES = ["providers", "recorder", "inspector", "trialscope"]
PUBLIC = {
    "trialscope": "traced record record_async read_run Run Trial Turn TrialFault TrialscopeError",
    "recorder": "record record_async read_run Run Trial Turn TrialFault TrialscopeError",
    "recorder.environments.protocol": "Environment Session ToolResult OutcomeUnknown",
    "recorder.suite.model": "Section Suite Task ToolPolicy Fault Move User Settle Conditions Alternative",
    "recorder.errors": "BadInput TrialFault TrialscopeError",
    "recorder.state.codec": "Json",
    "providers.protocol": "Provider Request Reply Message ToolCall ToolSpec Usage Prices ModelSettings "
    "Throttle Role Stop ProviderError ProviderSetupError",
    "inspector.cli": "main",
}


def is_module(name):
    path = ROOT.joinpath(*name.split("."))
    return path.with_suffix(".py").is_file() or (path / "__init__.py").is_file()


def imports_in(source):
    """`from recorder import store` names a module too, so it counts as `recorder.store`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import would hide from these tests"
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if is_module(name) else node.module


@cache
def imports_of(package):
    files = list((ROOT / package).rglob("*.py"))
    assert files, f"there is no package {package}"
    return {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): set(
            imports_in(file.read_text())
        )
        for file in files
    }


def offences(package, is_barred):
    modules = imports_of(package).items()
    return sorted((module, name) for module, names in modules for name in names if is_barred(module, name))


def within(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def test_the_import_scan_sees_a_module_taken_from_its_package_and_refuses_a_missing_folder():
    assert list(imports_in("from recorder import store, record")) == ["recorder.store", "recorder"]
    with pytest.raises(AssertionError, match="no package"):
        imports_of("recorder/nowhere")


@pytest.mark.parametrize(
    ("package", "barred"),
    [("providers", ("recorder", "inspector")), ("recorder", ("inspector", "textual", "click"))],
)
def test_imports_run_one_way_between_packages(package, barred):
    assert offences(package, lambda _, name: within(name, *barred)) == []


def test_imports_run_one_way_inside_the_recorder():
    def layer(name):
        return LAYERS.index(name.split(".")[1])

    def is_upward(module, name):
        if module in ASK_THE_REGISTRY and name == "recorder.environments.registry":
            return False
        return module != "recorder" and name.startswith("recorder.") and layer(name) > layer(module)

    assert [name for name in LAYERS if not is_module(f"recorder.{name}")] == []
    assert offences("recorder", is_upward) == []


@pytest.mark.parametrize("folder", INNER_LAYERS)
def test_imports_run_one_way_inside_a_folder(folder):
    package = f"recorder.{folder}".replace("/", ".")
    places = {part: at for at, parts in enumerate(INNER_LAYERS[folder]) for part in parts.split()}

    def part_of(name):
        return name.removeprefix(f"{package}.").partition(".")[0] if name.startswith(f"{package}.") else None

    def is_upward(module, name):
        ours, theirs = part_of(module), part_of(name)
        return ours and theirs and ours != theirs and places[theirs] >= places[ours]

    assert {part_of(module) for module in imports_of("recorder")} - {None} == set(places)
    assert offences("recorder", is_upward) == []


@pytest.mark.parametrize("package", ["providers", "recorder", "inspector"])
def test_no_modules_import_each_other_in_a_circle(package):
    """Imports inside functions and for type checking count too. A circle raises `CycleError`."""
    graph = {module: names - {module} for module, names in imports_of(package).items()}
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)


@pytest.mark.parametrize("package", ["recorder", "inspector"])
def test_only_the_store_knows_its_tables(package):
    def is_barred(module, name):
        return name == "recorder.store.tables" and not within(module, "recorder.store")

    assert offences(package, is_barred) == []


def test_no_two_classes_have_one_name():
    files = [file for package in PACKAGES for file in (ROOT / package).rglob("*.py")]
    names = Counter(name for file in files for name in re.findall(r"(?m)^class (\w+)", file.read_text()))
    assert names and [name for name, count in names.items() if count > 1] == []


def test_the_architecture_page_names_real_files():
    named = re.findall(r"`([\w/]+/(?:\w+\.py)?)`", (ROOT / "docs" / "architecture.md").read_text())
    roots = [ROOT, ROOT / "recorder", ROOT / "inspector", ROOT / "recorder" / "formats"]
    assert named and [name for name in named if not any((root / name).exists() for root in roots)] == []


@pytest.mark.parametrize("module", PUBLIC)
def test_every_public_name_can_be_imported(module):
    assert [name for name in PUBLIC[module].split() if not hasattr(import_module(module), name)] == []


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
    assert completions("trialscope run --rep") == ["--repeats", "--replay"]
    assert completions("trialscope label x --as esc") == ["escalate"]
