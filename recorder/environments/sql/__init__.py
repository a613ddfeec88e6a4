"""The `sql` environment: each trial acts on a private copy of a SQLite or PostgreSQL database."""

from recorder.environments.sql.environment import SqlEnvironment

__all__ = ["SqlEnvironment"]
