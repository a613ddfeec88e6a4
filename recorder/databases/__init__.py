"""SQLite and PostgreSQL databases as state: private copies for trials, and the capture of their changes."""

from typing import Literal

Keep = Literal["all", "touched"] | None
"""How much of the initial state is stored. It stands here so that settings need not import SQLAlchemy."""
