"""Chromium, which can reach nothing but this machine."""

import os
from contextlib import contextmanager

from selenium import webdriver

from fixtures.servers import program


@contextmanager
def chromium(profile):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    quiet = "disable-background-networking", "disable-component-update", "disable-sync", "disable-quic", "no-first-run"
    for flag in ("headless", "disable-gpu", "disable-dev-shm-usage", f"user-data-dir={profile}", *quiet):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


def text_of(browser, element):
    return browser.execute_script("return document.getElementById(arguments[0]).textContent", element)


def as_phone(browser):
    size = {"width": 360, "height": 740, "deviceScaleFactor": 2, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)


def is_wider_than_the_phone(browser):
    return browser.execute_script("return document.documentElement.scrollWidth") > 360
