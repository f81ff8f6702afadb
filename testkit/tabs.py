"""One tab of Chromium or of a stock Firefox, behind the same few methods.

Playwright drives only its own build of Firefox, so that one goes through Selenium.
"""

import os
from base64 import b64decode
from contextlib import contextmanager

# Beside what geckodriver turns off. With these, Firefox looks up no host at all.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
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
    # So that Back loads the page again, as it does once the browser has dropped it.
    "browser.sessionhistory.max_total_viewers": 0,
}


class ChromiumTab:
    def __init__(self, page):
        self._page = page
        self.open, self.back, self.read = page.goto, page.go_back, page.evaluate

    def click(self, selector):
        self._page.locator(selector).first.click()

    def type(self, selector, text):
        self._page.locator(selector).first.fill(text)

    def press(self, selector, key):
        self._page.locator(selector).first.press(key)

    def choose(self, selector, value):
        self._page.select_option(selector, value)

    def resize(self, width):
        self._page.set_viewport_size({"width": width, "height": 900})

    def pdf(self):
        return self._page.pdf(format="A4")


class FirefoxTab:
    def __init__(self, driver):
        self.driver = driver
        self.open, self.back = driver.get, driver.back

    def read(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def _find(self, selector):
        found = self.driver.find_element("css selector", selector)
        # The top of the window is under the page's sticky bar.
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", found)
        return found

    def click(self, selector):
        self._find(selector).click()

    def type(self, selector, text):
        from selenium.webdriver import Keys

        box = self._find(selector)
        box.send_keys(Keys.CONTROL, "a")
        box.send_keys(text)

    def press(self, selector, key):
        from selenium.webdriver import Keys

        self._find(selector).send_keys(getattr(Keys, key.upper()))

    def choose(self, selector, value):
        self._find(f'{selector} option[value="{value}"]').click()

    def resize(self, width):
        window, size = self.driver.current_window_handle, {"width": width, "height": 900}
        self.driver.browsing_context.set_viewport(window, size)

    def pdf(self):
        return b64decode(self.driver.print_page())


@contextmanager
def firefox_tab(firefox, geckodriver):
    """With both paths given, Selenium starts no manager, and so downloads and reports nothing."""
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = firefox, True
    options.add_argument("--headless")
    for name, value in PREFERENCES.items():
        options.set_preference(name, value)
    # A released Firefox ignores `services.settings.server` without the first.
    quiet = {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1", "MOZ_CRASHREPORTER_DISABLE": "1"}
    service = webdriver.FirefoxService(geckodriver, env={**os.environ, **quiet})
    with webdriver.Firefox(options, service) as driver:
        yield FirefoxTab(driver)
