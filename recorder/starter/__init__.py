"""A small working suite for a new user to edit."""

import os
from importlib.resources import files
from pathlib import Path

from recorder.errors import BadInput

_NAMES = ("suite.yaml", "tools.py", "state.json", "script.yaml")


def write_starter(folder: Path) -> list[Path]:
    """Writes all of its files or none, and never over one that exists."""
    if taken := [name for name in _NAMES if os.path.lexists(folder / name)]:
        raise BadInput(f"already holds {', '.join(taken)}; nothing was written. Name another folder", folder)
    written: list[Path] = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _NAMES:
            with (folder / name).open("xb") as stream:
                written.append(folder / name)
                stream.write((files(__name__) / "files" / name).read_bytes())
    except OSError as error:
        for file in written:
            file.unlink()
        cause = "is not a folder" if folder.is_file() else f"cannot be written to ({error.strerror})"
        raise BadInput(cause, folder) from None
    return written
