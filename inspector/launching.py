"""How the inspector is opened, and how trialscope is started again as another process."""

import os
import sys
from dataclasses import dataclass

TAB_VARIABLE = "TRIALSCOPE_TAB"
"""What the inspector of a browser's tab should open, as JSON."""


@dataclass(frozen=True)
class ViewOptions:
    step: int | None = None
    place: dict[str, str] | None = None
    """The query of the link that was followed, in a browser."""
    blind: bool = False
    address: str | None = None
    """The address of the page, where the inspector runs in a browser."""
    reports_place: bool = False
    """Whether the page wants to be told where the inspector is, for its address bar."""


def own_command(location: str | None, *arguments: str) -> tuple[list[str], dict[str, str]]:
    """The command line and its environment. The store goes in the latter, since a URL may hold a password."""
    environment = {**os.environ, **({"TRIALSCOPE_STORE": location} if location else {})}
    # -P keeps a user's own `recorder` or `inspector` module, in the current folder, from hiding ours.
    return [sys.executable, "-P", "-m", "inspector", *arguments], environment
