"""Other projects' packages for the `examples` tests. Each set is installed once, and kept in .cache/."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

CACHE = Path(__file__).resolve().parents[1] / ".cache"


def python_with(requirements):
    """The interpreter of a virtual environment that holds what this requirements file lists."""
    with _installing(requirements) as (folder, is_new):
        if is_new:
            _run("uv", "venv", "--python", sys.executable, folder)
            _run("uv", "pip", "install", "--python", folder, "--requirements", requirements)
    return folder / "bin" / "python"


def node_modules_with(package_json):
    """The `node_modules` folder that this package.json installs."""
    with _installing(package_json) as (folder, is_new):
        if is_new:
            folder.mkdir()
            shutil.copy(package_json, folder / "package.json")
            _run("npm", "install", "--no-audit", "--no-fund", "--prefix", folder)
    return folder / "node_modules"


@contextmanager
def _installing(listing):
    # An installation holds its own path, so a checkout that has moved gets another.
    name = hashlib.sha256(bytes(CACHE) + Path(listing).read_bytes()).hexdigest()[:12]
    folder = CACHE / f"packages-{name}"
    CACHE.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_new := not (folder / "complete").is_file():
            shutil.rmtree(folder, ignore_errors=True)
        yield folder, is_new
        (folder / "complete").touch()


def _run(*command):
    if not shutil.which(command[0]):
        pytest.fail(f"the examples need {command[0]} on PATH")
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
