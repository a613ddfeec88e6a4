"""Starts trialscope again, as another process."""

import os
import sys


def own_command(location: str | None, *arguments: str) -> tuple[list[str], dict[str, str]]:
    """The command line and its environment. The store goes in the latter, since a URL may hold a password."""
    environment = {**os.environ, **({"TRIALSCOPE_STORE": location} if location else {})}
    # -P keeps a user's own `recorder` or `inspector` module, in the current folder, from hiding ours.
    return [sys.executable, "-P", "-m", "inspector", *arguments], environment
