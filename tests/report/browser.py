"""Headless Chromium, and what every page must do in it."""

import base64
import json
import os
import shutil
from pathlib import Path

PHONE, DESKTOP = 360, 1280
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage"
)
_STATE = """
document.querySelectorAll("details").forEach(folded => folded.open = true);
const all = [...document.querySelectorAll("*")];
return Promise.allSettled([...document.images].map(image => image.decode())).then(decoded => ({
    scripts: all.filter(
        element => element.localName == "script"
            || element.getAttributeNames().some(name => name.startsWith("on"))
    ).length,
    broken: decoded.filter(outcome => outcome.status != "fulfilled").length,
    undescribed: [...document.images].filter(image => !image.alt).length,
    overflow: Math.max(0, document.documentElement.scrollWidth - arguments[0]),
}));
"""


def programs():
    """The paths of the browser and of its driver, each None if it is not on PATH."""
    browsers = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    return next(filter(None, browsers), None), shutil.which("chromedriver")


class Browser:
    def __init__(self):
        from selenium import webdriver

        options = webdriver.ChromeOptions()
        options.binary_location, driver = programs()
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        for flag in _FLAGS.split() + ["--no-sandbox"] * as_root:
            options.add_argument(flag)
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        # Given the driver's path, Selenium downloads nothing.
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(driver))

    def open(self, path, width):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width == PHONE}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.driver.get(Path(path).resolve().as_uri())

    def faults(self, path, width):
        """What is wrong with the page at this width, by kind."""
        for log in ("browser", "performance"):
            self.driver.get_log(log)
        self.open(path, width)
        found = self.driver.execute_script(_STATE, width)
        events = (json.loads(e["message"])["message"] for e in self.driver.get_log("performance"))
        asked = {
            event["params"]["request"]["url"]
            for event in events
            if event["method"] == "Network.requestWillBeSent"
        }
        own = (self.driver.current_url, "data:", "chrome:")
        found["requests"] = sorted(url for url in asked if not url.startswith(own))
        found["console"] = [entry["message"] for entry in self.driver.get_log("browser")]
        return {kind: fault for kind, fault in found.items() if fault}

    def check(self, path):
        """Assert that the page is sound on a desktop and a phone, and return its visible text."""
        for width in (DESKTOP, PHONE):
            faults = self.faults(path, width)
            assert not faults, f"at {width} pixels: {faults}"
        return self.driver.execute_script("return document.body.innerText")

    def screenshot(self, path, width):
        """The whole page as a PNG."""
        self.open(path, width)
        height = self.driver.execute_script("return document.documentElement.scrollHeight")
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        shot = self.driver.execute_cdp_cmd(
            "Page.captureScreenshot", {"clip": clip, "captureBeyondViewport": True}
        )
        return base64.b64decode(shot["data"])
