"""The `http` kind: a REST API that is already running."""

from recorder.environments.http.environment import HttpEnvironment

__all__ = ["HttpEnvironment"]
