"""A real, headless Chromium for local pages. Where there is none, tests skip, or fail in CI."""

import os
import shutil
from contextlib import contextmanager

import pytest

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    """Playwright's `Browser`. It runs an event loop in this thread, so close it before any async test."""
    from playwright.sync_api import sync_playwright

    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium, on PATH or named by CHROMIUM")
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=_FLAGS) as browser,
    ):
        yield browser
