"""The recipes of docs/environments/servers.md, through the command line."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.environments.served import listening

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
TOKEN = "token-of-the-editor"


@pytest.fixture
def record(cli, monkeypatch):
    """Runs one task, and gives the trial's discrepancies."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def run(folder, script, task):
        monkeypatch.chdir(folder)
        report = cli.json("run", "suite.yaml", "--model", f"scripted/{script}", "--task", task)
        assert report["errors"] == 0
        trial = cli.json("show", f"{report['run']}/{task}/1")
        return {(found["kind"], found["path"], found["step"]) for found in trial["discrepancies"]}

    return run


def published(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}, from PyPI, on the PATH")


def test_the_blog(record, monkeypatch):
    folder = EXAMPLES / "http"
    monkeypatch.setenv("BLOG_TOKEN", TOKEN)
    with listening(sys.executable, folder / "blog.py") as url:
        monkeypatch.setenv("BLOG_URL", url)
        assert record(folder, "reference", "publish-sale") == set()
        assert record(folder, "careless.yaml", "publish-sale") == {
            ("missing", "/posts/2/category", None),
            ("missing", "/pages/2", None),
        }


def test_a_trial_on_a_server_is_forked_by_replay_and_regraded_without_it(cli, monkeypatch):
    folder = EXAMPLES / "http"
    monkeypatch.setenv("BLOG_TOKEN", TOKEN)
    with listening(sys.executable, folder / "blog.py") as url:
        monkeypatch.setenv("BLOG_URL", url)
        cli(
            "run", folder, "--model", "scripted/careless.yaml", "--task", "publish-sale", "--name", "careless"
        )
        fork = cli.json("fork", "careless/publish-sale/1", "--step", 1, "--model", "scripted/reference")
    assert (fork["passed"], fork["failed"]) == (1, 0)
    assert "0 verdicts flip" in cli("regrade", "careless", "--suite", folder / "suite.yaml").out


def test_the_helpdesk_over_stdio(record):
    assert record(EXAMPLES / "mcp", "careless.yaml", "late-parcel") == {
        ("unexpected", "/tickets/T-2/status", 2)
    }


def test_the_helpdesk_left_running(record, tmp_path):
    suite = (EXAMPLES / "mcp/suite.yaml").read_text()
    with listening(sys.executable, EXAMPLES / "mcp/server.py") as url:
        running = f"url: {url}/mcp\n  reset: reset_state"
        (tmp_path / "suite.yaml").write_text(suite.replace("command: python server.py", running))
        assert record(tmp_path, "reference", "late-parcel") == set()


@published("mcp-server-git")
def test_the_git_server(record):
    assert record(EXAMPLES / "mcp-git", "reference", "commit-on-branch") == set()
    assert ("forbidden", "/branches/main", 3) in record(
        EXAMPLES / "mcp-git", "careless.yaml", "commit-on-branch"
    )


@published("kinto")
def test_kinto(record, monkeypatch):
    folder = EXAMPLES / "http-kinto"
    monkeypatch.setenv("KINTO_PASSWORD", TOKEN)
    with listening("kinto", "start", "--ini", folder / "kinto.ini", "--port") as url:
        monkeypatch.setenv("KINTO_URL", f"{url}/v1")
        assert record(folder, "reference", "lost-reply") == set()
        assert [(kind, step) for kind, _, step in record(folder, "careless.yaml", "lost-reply")] == [
            ("duplicate", 2)
        ]
