"""Which files reach a worker."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from recorder.cluster import suite_files
from recorder.errors import BadInput
from recorder.records.settings import RunSettings
from recorder.store.database import Store

SUITE = """
system_file: ../policy.md
environment: {kind: python, tools: ../common/tools.py, state: data/state.json}
tasks: [{id: a, prompt: Read ../diary.txt, expect: {}}]
"""
SENT = ["suite/data/state.json", "suite/reset.sh", "policy.md", "common/tools.py", "agent.py", "user.yaml"]
KEPT_BACK = [
    *("diary.txt", "suite/.env", "suite/data/.env.local", "suite/prod.ENV", "suite/tls.key", "suite/id_rsa"),
    *("suite/credentials.json", "suite/secrets/token", "suite/.git/config", "suite/__pycache__/tools.pyc"),
    *("suite/env/pyvenv.cfg", "suite/env/bin/python", "suite/node_modules/a/index.js", "suite/old.data-wal"),
]


def test_a_copy_has_the_suites_files_and_no_secret_store_or_environment(tmp_path):
    project = tmp_path / "project"
    for name in (*SENT, *KEPT_BACK):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(name)
    suite = project / "suite"
    (suite / "suite.yaml").write_text(SUITE)
    (suite / "reset.sh").chmod(0o755)
    (suite / "outward").symlink_to(project / "diary.txt")
    (suite / "inward").symlink_to(suite / ".env")
    (suite / "loop").symlink_to(suite)
    Store(tmp_path / "old.db", create=True).close()
    shutil.move(tmp_path / "old.db", suite / "old.data")
    with closing(sqlite3.connect(suite / "shop.db")) as shop:
        shop.execute("CREATE TABLE orders (id)")
    settings = RunSettings(
        str(suite / "suite.yaml"),
        agent="suite/env/bin/python agent.py --env suite/.env",
        user_model=f"scripted/{project / 'user.yaml'}",
        folder=str(project),
    )
    with Store(suite / "trialscope.db", create=True) as store:
        files = suite_files.pack_files(settings, store.file)
    shutil.rmtree(project)

    with suite_files.unpacked(files, settings) as moved:
        root = Path(moved.folder)
        arrived = {str(file.relative_to(root)) for file in root.rglob("*") if file.is_file()}
        assert arrived == {*SENT, "suite/suite.yaml", "suite/shop.db"}
        assert (Path(moved.suite_file).parent / "../policy.md").read_text() == "policy.md"
        assert Path(moved.user_model.removeprefix("scripted/")).read_text() == "user.yaml"
        assert os.access(root / "suite/reset.sh", os.X_OK)
    assert not root.exists()


def test_a_folder_past_the_limit_is_refused(tmp_path):
    (tmp_path / "suite.yaml").write_text("name: large")
    with (tmp_path / "video.mp4").open("wb") as file:
        file.truncate(suite_files.SHIPPED_BYTES + 1)
    with pytest.raises(BadInput, match="128 MiB"):
        suite_files.pack_files(RunSettings(str(tmp_path / "suite.yaml")), None)
