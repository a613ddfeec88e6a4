"""The two themes, and the look of each tone that a drawn line may name. The layout is in app.tcss."""

import os
from functools import cache

from rich.style import Style
from textual.color import Color
from textual.theme import Theme

DARK = Theme(
    "trialscope-dark",
    primary="#7aa7ff",
    secondary="#c49df5",
    accent="#6fd3d8",
    success="#72d196",
    warning="#f0bd66",
    error="#ff7d88",
    foreground="#d9dfee",
    background="#12151d",
    surface="#1a1e2a",
    panel="#232939",
)
LIGHT = Theme(
    "trialscope-light",
    primary="#2457c5",
    secondary="#7a3dc0",
    accent="#0b7078",
    success="#17753c",
    warning="#965c00",
    error="#c2263a",
    foreground="#1f2533",
    background="#fbfbfd",
    surface="#f0f2f7",
    panel="#e2e6ef",
    dark=False,
)
_COLOURS = {
    "accent": "primary",
    "agent": "secondary",
    "value": "accent",
    "good": "success",
    "warn": "warning",
    "bad": "error",
}
_FADES = {"muted": 0.36, "faint": 0.7}
_WITHOUT_COLOUR = {"faint": "dim", "badge": "reverse", "mark": "underline", "cursor": "reverse"}


def first_theme() -> Theme:
    """TRIALSCOPE_THEME decides, or else the background that the terminal reports."""
    light_terminal = os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")
    wanted = os.environ.get("TRIALSCOPE_THEME", "light" if light_terminal else "dark")
    return LIGHT if wanted.strip().lower() == "light" else DARK


@cache
def style_of(tone: str, dark: bool, colour: bool) -> Style:
    """A tone is a colour or a fade, then `bold`, `italic`, `tint`, `mark`, `badge` or `cursor`."""
    words, theme = tone.split(), DARK if dark else LIGHT
    style = Style(bold="bold" in words or "badge" in words or None, italic="italic" in words or None)
    if not colour:
        return sum((Style.parse(_WITHOUT_COLOUR[word]) for word in words if word in _WITHOUT_COLOUR), style)
    background, foreground = Color.parse(theme.background or ""), Color.parse(theme.foreground or "")
    ground = None
    for word in words:
        if word in _COLOURS:
            foreground = Color.parse(getattr(theme, _COLOURS[word]))
        elif word in _FADES:
            foreground = foreground.blend(background, _FADES[word])
        elif word in ("tint", "mark"):
            ground = background.blend(foreground, 0.12 if word == "tint" else 0.24 if dark else 0.16)
        elif word == "badge":
            foreground, ground = background, foreground
        elif word in ("cursor", "resting") and ground is None:
            ground = background.blend(Color.parse(theme.primary), 0.2 if word == "cursor" else 0.07)
    return style + Style.from_color(foreground.rich_color, ground.rich_color if ground else None)
