"""Carries a suite's files to workers that do not share the client's disk.

Each file keeps its whole path inside the archive, so relative paths hold on the worker too.
"""

import io
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from recorder.errors import BadInput
from recorder.limits import MIB, SHIPPED_BYTES, SHIPPED_FILES
from recorder.records.settings import RunSettings
from recorder.state.codec import to_text
from recorder.store.location import is_store_file
from recorder.suite.yaml_reader import read_yaml

_SECRET = (
    *("*.env", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.tfstate", "*.tfvars"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "credentials", "secrets"),
    *(
        f"{name}.{suffix}"
        for name in ("*credentials*", "*secret", "*secrets", "client_secret*", "service?account*")
        for suffix in ("json", "yaml", "yml", "toml", "ini", "txt")
    ),
)
_LEFT_OUT = (".*", "__pycache__", "node_modules", "*-shm", *_SECRET)
_UPWARD_PATH = re.compile(r"""(?:\.\./)+[^\s:"'\\.][^\s:"'\\]*""")
_MODELS = ("model", "user_model", "judge_model")
_SCRIPTED = "scripted/"


def pack_files(settings: RunSettings, store_file: Path | None) -> bytes:
    """The suite's folder, what the suite names by `../`, and the files that the agent's options name."""
    suite = Path(settings.suite_file).resolve()
    data, seen, size = io.BytesIO(), {suite}, 0
    with zipfile.ZipFile(
        data, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        archive.write(suite, _inside(suite))
        for path in (path for root in _roots(settings, suite) for path in _wanted(root, root, store_file)):
            if path in seen:
                continue
            seen.add(path)
            size += path.stat().st_size
            if size > SHIPPED_BYTES or len(seen) > SHIPPED_FILES:
                limit = f"{SHIPPED_BYTES // MIB} MiB or {SHIPPED_FILES:,} files"
                cause = f"workers cannot be sent more than {limit}; give the suite a folder of its own"
                raise BadInput(cause, suite.parent)
            archive.write(path, _inside(path))
        archive.comment = _inside(suite).encode()
    return data.getvalue()


@contextmanager
def unpacked(files: bytes, settings: RunSettings) -> Iterator[RunSettings]:
    """The same settings, for a copy of the files that lasts as long as this context."""
    with tempfile.TemporaryDirectory(prefix="trialscope-", ignore_cleanup_errors=True) as root:
        with zipfile.ZipFile(io.BytesIO(files)) as archive:
            for member in archive.infolist():
                os.chmod(
                    archive.extract(member, root), 0o700 if member.external_attr >> 16 & 0o100 else 0o600
                )
            suite = Path(root, archive.comment.decode())
        folder = Path(root, _inside(Path(settings.folder or "")))
        folder.mkdir(parents=True, exist_ok=True)
        moved = settings.to_json()
        for name, script in _scripts(settings).items():
            if script.is_absolute():
                moved[name] = _SCRIPTED + str(Path(root, _inside(script)))
        yield replace(RunSettings.from_json(moved), suite_file=str(suite), folder=str(folder))


def _roots(settings: RunSettings, suite: Path) -> Iterator[Path]:
    yield suite.parent
    written = read_yaml(suite).value
    named = [written.get(key) for key in ("environment", "system_file", "checks")]
    named += [task.get(key) for task in written.get("tasks", ()) for key in ("checks", "setup", "from")]
    yield from (_plain(suite.parent / path) for path in _UPWARD_PATH.findall(to_text(named)))
    words = [Path(word.strip("\"'")) for word in (settings.agent or "").split()]
    for path in (*_scripts(settings).values(), *(word for word in words if not word.is_absolute())):
        file = _plain(Path(settings.folder or "") / path)
        if os.path.isfile(file) and not any(map(_is_environment, file.parents[:2])):
            yield file


def _scripts(settings: RunSettings) -> dict[str, Path]:
    models = {name: getattr(settings, name) or "" for name in _MODELS}
    return {name: Path(m.removeprefix(_SCRIPTED)) for name, m in models.items() if m.startswith(_SCRIPTED)}


def _wanted(path: Path, root: Path, store_file: Path | None) -> Iterator[Path]:
    """A link is followed only to a file that would be sent anyway."""
    if path.is_dir() and (path == root or not path.is_symlink()):
        if _is_environment(path):
            return
        yield path
        for child in sorted(path.iterdir()):
            if not _left_out(child.name):
                yield from _wanted(child, root, store_file)
    elif path.is_file() and (real := path.resolve()).is_relative_to(root.resolve()):
        if any(map(_left_out, real.relative_to(root.resolve()).parts or [real.name])):
            return
        database = real.with_name(real.name.removesuffix("-wal"))
        # Our own store is not opened here: closing it would drop the locks that this process holds.
        if not (store_file and database == store_file.resolve()) and not is_store_file(database):
            yield path


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _left_out(name: str) -> bool:
    return any(fnmatch(name.lower(), pattern) for pattern in _LEFT_OUT)


def _plain(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _inside(path: Path) -> str:
    return _plain(path).relative_to(_plain(path).anchor).as_posix()
