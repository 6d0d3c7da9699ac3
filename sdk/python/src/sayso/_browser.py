"""Opening the approval page for the person."""

import os
import re
import sys
import threading
import webbrowser

# `webbrowser` would run these in the caller's terminal.
TEXT_BROWSERS = {"curl", "elinks", "eww", "links", "links2", "lynx", "netrik", "retawq", "w3m"}
LAUNCH_TIMEOUT = 5


def open_page(url: str) -> bool:
    """Whether a browser was launched."""
    opened = threading.Event()

    def launch() -> None:
        if (browser := _graphical_browser()) and browser.open(url):
            opened.set()

    # Some browsers do not return until they are closed.
    thread = threading.Thread(target=launch, daemon=True)
    thread.start()
    thread.join(LAUNCH_TIMEOUT)
    return opened.is_set()


def _graphical_browser() -> webbrowser.BaseBrowser | None:
    signs = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    if sys.platform not in ("win32", "darwin") and not any(map(os.environ.get, signs)):
        return None
    try:
        browser = webbrowser.get()
    except webbrowser.Error:
        return None
    words = re.split(r"[ /]", getattr(browser, "name", ""))
    return None if "www-browser" in words or TEXT_BROWSERS.intersection(words) else browser
