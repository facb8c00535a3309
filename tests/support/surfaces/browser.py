"""Chromium, driven by Playwright, and axe-core's verdict on a page."""

import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from support.engines import missing
from support.waiting import PATIENCE

WIDE, PHONE = {"width": 1280, "height": 900}, {"width": 375, "height": 720}


def chromium_program():
    """The whole browser comes second, since it takes a second to draw its toolbar for each context."""
    return shutil.which("chromium-headless-shell") or shutil.which("chromium") or missing("chromium on the PATH")


@contextmanager
def chromium():
    """Hold it for one module at most: meanwhile this thread has an event loop, and `asyncio.run` fails."""
    program = chromium_program()
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def tab(browser, url, **options):
    """A page with cookies of its own. A script's error, or a breach of the page's own policy, fails the test."""
    faults = []
    with browser.new_context(**{"base_url": url, "viewport": WIDE, "locale": "en-GB", **options}) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda said: faults.append(said.text) if "Content Security Policy" in said.text else None)
        yield page
    assert faults == []


def act_as(page, user):
    """Uses `dev`'s switch, and ends in that user's inbox."""
    page.goto("/dashboard")
    page.locator(".menu > summary").click()
    page.locator(f".menu button[value='{user}']").click()
    expect(page.locator(".menu > summary b")).to_have_text(user)
    page.wait_for_load_state()


def violations(page):
    """What axe-core finds wrong, each as its rule and the elements at fault."""
    page.evaluate(Axe().axe_script)
    # axe fetches stylesheets only for a rule about screen orientation. Its whole report is slow to hand over.
    found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false}).then((report) => report.violations)")
    return [(each["id"], [node["html"][:200] for node in each["nodes"]]) for each in found]


def overflows(page):
    """Whether the page scrolls sideways, or a table's cell spills over its neighbour."""
    return page.evaluate("[...document.querySelectorAll('html, td')].some((e) => e.scrollWidth > e.clientWidth + 1)")
