"""Where a store is. Light, so that a command can settle this before SQLAlchemy loads."""

import os
from pathlib import Path

DEFAULT = "trialscope.db"
SQLITE_MARK = b"trsc"
"""The application id in the header of a store's file."""


def store_location(given: str | Path | None = None) -> str:
    return str(given or os.environ.get("TRIALSCOPE_STORE") or DEFAULT)


def is_store_file(file: Path) -> bool:
    """Not for a store that this process has open: closing the file would drop SQLite's locks on it."""
    try:
        with file.open("rb") as opened:
            header = opened.read(72)
    except OSError:
        return False
    return header.startswith(b"SQLite format 3") and header[68:] == SQLITE_MARK
