"""One Chromium for a module, and for each test a page, a broker and a console."""

import contextlib
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from support import needs
from support.broker import Subscriber, mosquitto
from support.console import FLEET, StandIn, console_at

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 900}},
    "phone": {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True},
}

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = needs.program("chromium", "apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP cameras.test 127.0.0.2"]
        )


@pytest.fixture
def screen():
    return "desktop"


@pytest.fixture
def page(browser, screen):
    faults, own = [], ("http://127.0.0.1:", "https://cameras.test:", "data:")
    options = SCREENS[screen] | {"timezone_id": "Europe/Oslo", "locale": "en-GB", "ignore_https_errors": True}
    with contextlib.closing(browser.new_context(**options)) as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        context.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        yield context.new_page()
    assert faults == []


@pytest.fixture
def console(tmp_path, page):
    fleet = tmp_path / "fleet.toml"
    with mosquitto(tmp_path) as broker, Subscriber(broker) as others:
        fleet.write_text(FLEET)
        with console_at(broker, tmp_path / "console", fleet=fleet) as url:
            page.goto(url)
            expect(page.locator("#broker [data-state=watching]")).to_be_visible()
            parts = {"broker": broker, "others": others, "fleet": fleet, "cam": StandIn(others)}
            yield SimpleNamespace(url=page.url, with_token=url, **parts)
