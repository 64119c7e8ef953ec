"""Drives a real Chromium, whose webcam plays a file."""

import os
import shutil
from contextlib import contextmanager, suppress

from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.support.select import Select

from samples import eventually

QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync")
DESKTOP, PHONE = (1280, 800), (375, 740)


@contextmanager
def chromium(require=lambda found, name: found, webcam=None):
    """`webcam` is a .mjpeg or .y4m file, which is read each time that the camera starts."""
    options = webdriver.ChromeOptions()
    options.binary_location = require(shutil.which("chromium"), "chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", *QUIET):
        options.add_argument(flag)
    if webcam:
        options.add_argument("--use-fake-ui-for-media-stream")
        options.add_argument("--use-fake-device-for-media-stream")
        options.add_argument(f"--use-file-for-fake-video-capture={webcam}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    service = webdriver.ChromeService(require(shutil.which("chromedriver"), "chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield Page(driver)


class Page:
    """Elements are named by CSS selectors, and looked for afresh, as pages redraw them."""

    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script
        self.resize(*DESKTOP)

    def open(self, url):
        self.driver.get("about:blank")
        self.driver.get_log("browser")
        self.driver.get(url)

    def resize(self, width, height, scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def each(self, selector, expression):
        """The JavaScript expression for each visible element, which it calls `e`."""
        found = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        return self.run(f"return {found}.map(e => {expression})", selector)

    def text(self, selector):
        return "\n".join(self.each(selector, "e.innerText"))

    def says(self, selector, text):
        eventually(lambda: text in self.text(selector))

    def find(self, selector):
        eventually(lambda: not self.each("[aria-busy=true]", "1"))
        return eventually(lambda: self.each(f"{selector}:not(:disabled)", "e"))[0]

    def click(self, selector):
        while True:
            with suppress(StaleElementReferenceException):  # It was redrawn before the click.
                element = self.find(selector)
                self.run("arguments[0].scrollIntoView({block: 'center'})", element)
                return element.click()

    def choose(self, selector, value):
        Select(self.find(selector)).select_by_value(value)

    def press(self, *keys):
        self.actions().send_keys(*keys).perform()

    def actions(self):
        return webdriver.ActionChains(self.driver, duration=0)

    def script_errors(self):
        return [e["message"] for e in self.driver.get_log("browser") if e["source"] != "network"]
