"""Where a store is. Light, so that a command can settle this before SQLAlchemy loads."""

import os
from pathlib import Path

DEFAULT = "trialscope.db"


def store_location(given: str | Path | None = None) -> str:
    return str(given or os.environ.get("TRIALSCOPE_STORE") or DEFAULT)
