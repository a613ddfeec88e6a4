"""A real, headless Chromium for pages on loopback or on disk. Tests skip where there is none."""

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
    playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need playwright")
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    if program is None:
        pytest.skip("the browser tests need Chromium, on PATH or named by CHROMIUM")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=_FLAGS) as browser,
    ):
        yield browser
