"""The `.env` files from which a user's program may load further variables."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_NAMES = (".env.local", ".env")


def env_files(folder: Path) -> list[Path]:
    """The files of this folder, or else of the nearest one above it that has any, the strongest first."""
    for each in (folder.absolute(), *folder.absolute().parents):
        with suppress(OSError):
            if found := [each / name for name in _NAMES if (each / name).is_file()]:
                return found
    return []


def env_files_of(command: Sequence[str], cwd: Path) -> list[Path]:
    """The `.env` files that a program may load: from its working folder, its script's, or by name."""
    found = env_files(cwd.resolve())
    for word in filter(None, (word.rpartition("=")[2] for word in words_of(command))):
        module = word.partition(":")[0].replace(".", "/").strip("/")
        paths = (cwd / name for name in (word, module, f"{module}.py"))
        path = next((each.resolve() for each in paths if os.path.exists(each)), None)
        if path and path.is_file() and (path.name.startswith(".env") or path.suffix == ".env"):
            found.append(path)
        elif path and path.parent.name != "bin":
            found += env_files(path if path.is_dir() else path.parent)
    return list(dict.fromkeys(found))


def words_of(command: Sequence[str]) -> list[str]:
    """The arguments of a command, with those of a shell's own command taken apart too."""
    return re.split(r"[\s;&|()'\"]+", " ".join(command))


def read_env_file(file: Path) -> dict[str, str]:
    """A file that cannot be read gives nothing, since the program cannot load it either."""
    from dotenv import dotenv_values

    with suppress(OSError, UnicodeError):
        values = dotenv_values(file, encoding="utf-8-sig")
        return {name: value for name, value in values.items() if value is not None}
    return {}
