"""The `.env` files from which a user's program may load further variables."""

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


def read_env_file(file: Path) -> dict[str, str]:
    """A file that cannot be read gives nothing, since the program cannot load it either."""
    from dotenv import dotenv_values

    with suppress(OSError, UnicodeError):
        values = dotenv_values(file, encoding="utf-8-sig")
        return {name: value for name, value in values.items() if value is not None}
    return {}
