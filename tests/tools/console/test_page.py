"""The page in headless Chromium, against mosquitto and a daemon."""

import contextlib
import json
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from farwatch.edge.config.profiles import DEFAULT_PROFILE
from farwatch.tools.cli import main
from farwatch.tools.console.demo import demo
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.synthetic.walk import walk
from support import needs
from support.broker import Subscriber, mosquitto
from support.console import console_at
from support.daemon import running, write_config
from support.messages import event
from support.video import write_video

MARKUP = '<img src=x onerror="document.title=1">'
FLEET = "# our cameras\n[devices.cam.detector]\nthreshold = 0.45  # measured in May\n\n[devices.spare]\n"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needs.program("chromium", "apt-get install chromium"))


@pytest.fixture
def page(browser):
    faults = []
    with contextlib.closing(browser.new_page(viewport={"width": 1200, "height": 1000})) as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda asked: asked.url.startswith("http://127.0.0.1:") or faults.append(asked.url))
        yield page
    assert faults == []


@pytest.fixture
def console(tmp_path, page):
    fleet = tmp_path / "fleet.toml"
    fleet.write_text(FLEET)
    with (
        mosquitto(tmp_path) as broker,
        Subscriber(broker) as others,
        console_at(broker, tmp_path / "console", fleet=fleet) as url,
    ):
        page.goto(url)
        expect(page.locator("#broker [data-state=watching]")).to_be_visible()
        yield SimpleNamespace(url=url, broker=broker, others=others, fleet=fleet)


@pytest.fixture
def camera(tmp_path, console):
    video = write_video(tmp_path / "walk.mkv", walk(110), fps=30)
    tables = {
        "source": {"realtime": True, "loop": True},
        "detector": {"chip": [80, 80]},
        "events": {"update_s": 0.1, "min_duration_s": 0.1, "lost_s": 0.3},
        "mqtt": {"crops": True},
        "commands": {"allow_pictures": True},
        "zones": {"yard": {"polygon": [[0.2, 0.3], [0.8, 0.3], [0.8, 0.7], [0.2, 0.7]]}},
    }
    with running(write_config(tmp_path, video, console.broker.url, **tables)):
        yield


def place(page, x, y):
    box = page.locator(".split .stage").bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def fits_a_phone(page):
    desktop = page.viewport_size
    page.set_viewport_size({"width": 360, "height": 740})
    width = page.evaluate("document.documentElement.scrollWidth")
    page.set_viewport_size(desktop)
    return width == 360


def test_from_the_fleet_to_an_alert_and_a_close_look(page, console, camera):
    expect(page.get_by_role("row", name="spare")).to_contain_text("offline")
    row = page.get_by_role("row", name=re.compile("^cam "))
    expect(row).to_contain_text("own file")
    assert fits_a_phone(page)
    row.get_by_text("just now").click()
    alert = page.locator(".alert", has=page.locator(".crops img")).last
    expect(alert.locator(".tag", has_text="yard")).to_be_visible()
    expect(alert.get_by_label("The target, enlarged")).to_be_visible()
    expect(alert.locator(".crops img").first).to_have_js_property("naturalWidth", 320)
    expect(alert.locator(".course .ink.line")).to_have_attribute("points", re.compile(r"^0\.2[4-9]\d*,0\.[45]\d* "))
    assert fits_a_phone(page)

    alert.get_by_role("link", name="cam", exact=True).click()
    expect(page.locator("canvas")).to_have_js_property("width", 4)
    expect(page.locator("canvas")).to_have_js_property("height", 3)
    page.mouse.click(*place(page, 0.9, 0.5))
    expect(page.locator(".close-up")).to_contain_text(re.compile(r"80×80 pixels at 240, 80Sharpness \d"))
    expect(page.locator(".close-up img")).to_have_js_property("naturalWidth", 80)
    assert fits_a_phone(page)


def test_tuning_previews_and_saves(page, console, camera):
    expect(page.get_by_text("own file")).to_be_visible()
    page.goto(f"{console.url}#/tuning/cam")
    expect(page.get_by_alt_text("The camera's view")).to_be_visible()
    expect(page.locator("figure.kept").first).to_be_visible()
    page.get_by_label("Threshold slider").press("End")
    expect(page.get_by_role("status")).to_contain_text("Keeps 0 of")
    page.get_by_label("Threshold", exact=True).fill("0")
    page.keyboard.press("Tab")
    expect(page.locator(".error")).to_contain_text("threshold: Input should be greater than 0")
    page.get_by_label("Threshold", exact=True).fill("0.46")

    page.get_by_text("Draw a zone").click()
    for corner in [(0.1, 0.1), (0.9, 0.1), (0.9, 0.9), (0.2, 0.8), (0.1, 0.1)]:
        page.mouse.click(*place(page, *corner))
    page.mouse.move(*place(page, 0.2, 0.8))
    page.mouse.down()
    page.mouse.move(*place(page, 0.1, 0.9))
    page.mouse.up()
    expect(page.locator("figure.kept").first).to_be_visible()
    page.get_by_label("Name").fill(MARKUP)
    page.get_by_label("Name").press("Enter")
    page.get_by_label("Rule").select_option("ignore")
    expect(page.get_by_role("status")).to_contain_text("Keeps 0 of")

    page.get_by_role("link", name="Live").click()
    page.get_by_role("link", name="Tuning").click()
    page.get_by_text("Save to the fleet file").click()
    expect(page.locator(".plan")).to_contain_text("detector.threshold from devices.camunset → 0.46")
    assert "# our cameras\n[devices.cam.detector]\nthreshold = 0.46  # measured in May\n" in console.fleet.read_text()
    ((name, zone),) = load_fleet(console.fleet).device("cam").config().zones.items()
    assert (name, zone.ignore) == (MARKUP, True)
    assert sum(zone.polygon, ()) == pytest.approx((0.1, 0.1, 0.9, 0.1, 0.9, 0.9, 0.1, 0.9), abs=0.005)
    assert console.others.payloads("desired") == []
    assert fits_a_phone(page)

    saved = console.fleet.read_text()
    page.get_by_role("button", name="yard").click()
    page.get_by_text("Remove zone").click()
    page.get_by_text("Save to the fleet file").click()
    expect(page.locator(".error")).to_contain_text("'yard' is set in the device's own file")
    assert console.fleet.read_text() == saved
    page.get_by_text("Discard").click()
    expect(page.get_by_role("button", name="yard")).to_be_visible()


def test_names_stay_text_and_faults_show(page, console):
    send = console.others.publish
    send("farwatch/cam/health", json.dumps({"state": "blind", "reason": MARKUP}), retain=True)
    expect(page.get_by_role("row", name=re.compile("^cam "))).to_contain_text(MARKUP)
    page.get_by_role("link", name="Alerts").click()
    first = event(seq=1, zones=(MARKUP,)).model_dump_json()
    for payload in (first, first, "{", event(seq=4, event="e2").model_dump_json()):
        send("farwatch/cam/event", payload)
    expect(page.locator(".gap")).to_contain_text("2 messages never arrived (seq 2 to 3)")
    expect(page.locator(".alert")).to_have_count(2)
    expect(page.locator("#skipped")).to_contain_text("1 message skipped")
    page.get_by_label("Zone").select_option(MARKUP)
    expect(page.locator(".alert")).to_have_count(1)
    expect(page.locator(".alert")).to_contain_text(MARKUP)
    page.get_by_label("To", exact=True).fill("2001-01-01T00:00")
    expect(page.get_by_text("No alert matches")).to_be_visible()

    page.get_by_label("To", exact=True).fill("")
    console.broker.stop()
    expect(page.locator("#fault")).to_contain_text("No link to the broker")
    console.broker.start()
    expect(page.locator("#fault")).to_be_hidden()
    with Subscriber(console.broker) as device:
        device.publish("farwatch/cam/event", event(seq=5, event="e3", zones=(MARKUP,)).model_dump_json())
    expect(page.locator(".alert")).to_have_count(2)
    expect(page.locator("main img")).to_have_count(0)


@pytest.mark.slow
def test_a_thousand_cameras_with_those_in_trouble_first(page, console):
    for number in range(1000):
        health = {"state": "no_signal" if number == 777 else "watching", "fps": 3}
        console.others.client.publish(f"farwatch/mast-{number}/health", json.dumps(health), qos=1)
    expect(page.locator(".tile[value=watching]")).to_contain_text("999")
    expect(page.locator("tbody tr").nth(2)).to_contain_text("mast-777")
    page.get_by_text("Show all").click()
    expect(page.locator("tbody tr")).to_have_count(1002)
    page.get_by_label("Find a camera").fill("MAST-99")
    expect(page.locator("tbody tr")).to_have_count(11)


@pytest.mark.slow
def test_the_demo_finds_its_walker_and_takes_a_rollout(page):
    needs.program("mosquitto", "apt-get install mosquitto")
    with demo(0, DEFAULT_PROFILE, 0) as shown:
        page.goto(f"{shown.url}#/alerts?device=mesa-east&zone=track")
        expect(page.get_by_label("The target, enlarged").first).to_be_visible(timeout=150_000)
        page.goto(f"{shown.url}#/tuning/mesa-east")
        page.get_by_label("Threshold slider").press("End")
        page.get_by_text("Save to the fleet file").click()
        expect(page.locator(".plan")).to_contain_text("farwatch fleet apply")
        assert main(["fleet", "apply", str(shown.fleet), "--key", str(shown.key)]) == 0
        expect(page.locator(".summary")).to_contain_text("revision 1")
