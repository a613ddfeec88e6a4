"""A small working suite for a new user to edit."""

import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from recorder.errors import BadInput

_NAMES = ("suite.yaml", "tools.py", "state.json", "script.yaml")


def starter_files() -> dict[str, bytes]:
    return {name: (files(__name__) / "files" / name).read_bytes() for name in _NAMES}


def write_files(folder: Path, contents: Mapping[str, bytes]) -> list[Path]:
    """Writes all of the files or none, and never over one that exists."""
    if taken := [name for name in contents if os.path.lexists(folder / name)]:
        raise BadInput(f"already holds {', '.join(taken)}; nothing was written. Name another folder", folder)
    written: list[Path] = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            with (folder / name).open("xb") as stream:
                written.append(folder / name)
                stream.write(content)
    except OSError as error:
        for file in written:
            file.unlink()
        cause = "is not a folder" if folder.is_file() else f"cannot be written to ({error.strerror})"
        raise BadInput(cause, folder) from None
    return written
