"""The Chromium on the PATH, kept off the network."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
)


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "these tests need chromium or google-chrome on the PATH; run `make browser`"
    with sync_playwright() as playwright:
        is_root = os.geteuid() == 0  # as whom it cannot start its sandbox
        with playwright.chromium.launch(
            executable_path=program, args=_FLAGS, chromium_sandbox=not is_root
        ) as browser:
            yield browser
