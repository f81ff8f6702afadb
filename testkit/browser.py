"""Real Chromium and Firefox, driven by Playwright."""

import os
import shutil
from contextlib import contextmanager

# Without these, Chromium tries to reach its maker's servers at every start.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

# The same for Firefox, beside what Playwright turns off. It looks up no host at all.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "app.normandy.enabled": False,
    "app.shield.optoutstudies.enabled": False,
    "app.update.auto": False,
    "browser.region.update.enabled": False,
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "extensions.blocklist.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}


def find_chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


def find_firefox():
    return shutil.which("firefox-esr") or shutil.which("firefox")


@contextmanager
def launched(path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield chromium
        chromium.close()


@contextmanager
def launched_firefox(path):
    """Over WebDriver BiDi, which a stock build speaks. Playwright's default needs its own build."""
    from playwright.sync_api import sync_playwright

    # A released Firefox ignores `services.settings.server` without this.
    env = {**os.environ, "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    with sync_playwright() as playwright:
        firefox = playwright.firefox.launch(
            channel="moz-firefox", executable_path=path, firefox_user_prefs=PREFERENCES, env=env
        )
        yield firefox
        firefox.close()
