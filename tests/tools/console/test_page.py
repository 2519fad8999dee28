"""The page in headless Chromium, against mosquitto and a daemon."""

import cmath
import json
import math
import re
import subprocess
import time

import pytest
from playwright.sync_api import expect

from farwatch.edge.config.site import SiteSettings
from farwatch.edge.events.geometry import Geometry
from farwatch.edge.frame import Box
from farwatch.tools.bench.loopback import free_port
from farwatch.tools.console.credentials import set_password
from farwatch.tools.console.listening import Listener
from farwatch.tools.synthetic.walk import walk
from support import needs
from support.broker import Subscriber, eventually, mosquitto
from support.console import FRAME, MARKUP, StandIn, ask, console_at, fits, place
from support.daemon import farwatch, running, write_config
from support.messages import event
from support.tls import self_signed
from support.video import write_video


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


@pytest.mark.slow
def test_from_the_fleet_to_an_alert_and_a_close_look(page, console, camera):
    expect(page.get_by_role("row", name="spare")).to_contain_text("offline")
    row = page.get_by_role("row", name=re.compile("^cam "))
    expect(row).to_contain_text("own file")
    assert fits(page)
    eventually(
        lambda: any(entry.get("clip") and entry["crops"] for entry in ask(console.with_token, "/api/alerts").json),
        180,  # the kernels may have to be compiled first
    )
    row.get_by_text("just now").click()
    alert = page.locator(".alert", has=page.locator(".crops img")).filter(has=page.locator("video")).last
    # Each update replaces the card, and Playwright's own scrolling fails on one that goes while it waits.
    eventually(lambda: alert.evaluate("card => (card.scrollIntoView({block: 'nearest'}), card.isConnected)"))
    expect(alert.locator("video.started")).to_have_js_property("videoWidth", 320)
    expect(alert.locator(".tag", has_text="yard")).to_be_visible()
    expect(alert.get_by_label("The target, enlarged")).to_be_visible()
    expect(alert.locator(".crops img").first).not_to_have_js_property("naturalWidth", 0)
    expect(alert.locator(".course .ink.line")).to_have_attribute("points", re.compile(r"^0\.2[4-9]\d*,0\.[45]\d* "))
    assert fits(page)

    alert.get_by_role("link", name="cam", exact=True).click()
    expect(page.locator("canvas")).to_have_js_property("width", 4)
    expect(page.locator("canvas")).to_have_js_property("height", 3)
    page.mouse.click(*place(page, 0.9, 0.5))
    expect(page.locator(".close-up")).to_contain_text(re.compile(r"80×80 pixels at 240, 80Sharpness \d"))
    expect(page.locator(".close-up img")).to_have_js_property("naturalWidth", 80)
    assert fits(page)


def test_names_stay_text_and_faults_show(page, console):
    send = console.others.publish
    send("farwatch/cam/health", json.dumps({"state": "blind", "reason": MARKUP}), retain=True)
    expect(page.get_by_role("row", name=re.compile("^cam "))).to_contain_text(MARKUP)
    page.goto(f"{console.url}#/alerts")
    first = event(seq=1, zones=(MARKUP,), frame_size=FRAME).model_dump_json()
    second = event(seq=4, event="e2", box=(900, 900, 4, 4), frame_size=FRAME).model_dump_json()
    for payload in (first, first, "{", second):
        send("farwatch/cam/event", payload)
    expect(page.locator(".gap")).to_contain_text("2 messages never arrived (seq 2 to 3)")
    expect(page.locator(".alert")).to_have_count(2)
    expect(page.locator("#skipped")).to_have_text("1 message skippedThe latest was farwatch/cam/event: it is not JSON")
    page.get_by_label("Zone").select_option(MARKUP)
    expect(page.locator(".alert")).to_have_count(1)
    expect(page.locator(".alert")).to_contain_text(MARKUP)
    page.get_by_label("To", exact=True).fill("2001-01-01")
    expect(page.get_by_text("No alert matches")).to_be_visible()

    page.get_by_label("To", exact=True).fill("")
    console.broker.stop()
    expect(page.locator("#fault")).to_contain_text("No link to the broker")
    console.broker.start()
    expect(page.locator("#fault")).to_be_hidden()
    with Subscriber(console.broker) as device:
        StandIn(device).apart("e3", 12, seq=5, zones=(MARKUP,))
    expect(page.locator(".alert")).to_have_count(2)
    expect(page.locator("main img")).to_have_count(0)

    page.goto(f"{console.url}#/alerts?since=yesterday")
    expect(page.locator("#fault")).to_have_text("The filter “since” in this address makes no sense.")
    page.route("**/api/status", lambda route: route.fulfill(status=502, body="<html>Bad Gateway"))
    expect(page.locator("#fault")).to_contain_text("The console cannot be reached.")


@pytest.mark.parametrize("screen", ["desktop", pytest.param("phone", marks=pytest.mark.slow)])
def test_trouble_sorts_first_and_a_camera_stays_until_it_is_forgotten(page, console):
    troubles = {"a-fine": {}, "b-full": {"problems": ["the disk is full"]}, "c-weak": {"undervoltage": True}}
    troubles |= {"d-off-duty": {"armed": False}, "e-dead": {"time": time.time() - 7300}, "f-gone": {}}
    troubles |= {"c-x-hot": {"temperature_c": 95, "outbox": {"events": 250}}}
    for device, health in troubles.items():
        StandIn(console.others, device).health(**health)
    console.others.publish("farwatch/f-gone/availability", "offline", retain=True)
    rows = page.locator("tbody tr").filter(has_text="-")
    worst_first = ["f-goneoffline", "e-deadstale.*last heard 2 h ago", "d-off-dutydisarmed"]
    worst_first += ["b-fullfaulty.*the disk is full", "c-weakfaulty.*undervoltage"]
    worst_first += ["c-x-hotfaulty.*95 °C.*250 event messages wait", "a-finewatching"]
    expect(rows).to_have_text([*map(re.compile, worst_first)])
    assert fits(page)

    console.broker.stop()
    expect(page.locator("#fault")).to_be_visible()
    console.broker.start()
    expect(page.locator("#fault")).to_be_hidden()
    rows.filter(has_text="e-dead").get_by_text("Forget").click()
    page.get_by_text("Forget it").click()
    expect(rows).to_have_text([re.compile(row) for row in worst_first if "dead" not in row])


@pytest.mark.slow
@pytest.mark.parametrize("screen", ["desktop", "phone"])
def test_a_large_chip_is_shown_pixel_for_pixel_and_withheld_pictures_say_why(page, console):
    console.cam.health()
    page.goto(f"{console.url}#/camera/cam")
    expect(page.get_by_alt_text("The camera's view")).to_be_visible()
    page.locator(".pickable").click()
    chip = page.get_by_alt_text("The chip at full resolution")
    expect(chip).to_have_js_property("naturalWidth", 800)
    assert [chip.bounding_box()[side] for side in ("width", "height")] == [800, 600]
    assert fits(page)
    console.cam.refusal = "pictures are withheld, since the view has changed"
    expect(page.locator(".frozen .message")).to_have_text("Pictures are withheld, since the view has changed.")


@pytest.mark.slow
@pytest.mark.parametrize("screen", ["desktop", "phone"])
def test_the_plan_puts_alerts_in_their_cameras_field_of_view(page, console):
    site = {"latitude": 60, "longitude": 179.999, "height_m": 12, "fov_deg": 20, "heading_deg": 90, "tilt_deg": -1}
    console.cam.health(source={"size": [1600, 1200]})
    console.cam.report(config={"site": site})
    position = Geometry(SiteSettings(**site), 1600, 1200).position(Box(1400, 600, 10, 20))
    console.cam.alert("walker", position=position)
    console.cam.alert("bird", position={"bearing_deg": 85})
    # The plan is drawn anew for whatever comes later, which must not be while it is measured.
    eventually(lambda: len(ask(console.with_token, "/api/alerts").json) == 2)
    page.get_by_role("link", name="Plan").click()
    expect(page.locator(".place")).to_have_count(2)
    expect(page.locator(".camera text")).to_have_text("cam")

    def seen_from_the_camera():
        boxes = [page.locator(mark).bounding_box() for mark in (".camera rect", ".place:not(.bearing) circle")]
        camera, alert = (complex(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes)
        return alert - camera

    offset, bar = seen_from_the_camera(), page.locator(".scale path").evaluate("path => path.getBBox().width")
    assert 90 + math.degrees(cmath.phase(offset)) == pytest.approx(position.bearing_deg, abs=0.5)
    assert abs(offset) / bar * int(page.locator(".scale").text_content()[:-2]) == pytest.approx(position.range_m, 0.02)
    assert fits(page)
    page.get_by_label("Zoom out").click()
    assert seen_from_the_camera() == pytest.approx(offset / 2, abs=0.5)
    page.locator(".place:not(.bearing)").click()
    expect(page.locator(".single")).to_contain_text("m away, bearing 98°")

    console.cam.alert("follower", position=position)
    page.get_by_text("Show on the plan").click()
    expect(page.locator(".place")).to_have_attribute("href", "#/alerts/walker")
    page.get_by_text("Not just this event").click()
    page.locator(".several").click()
    expect(page.locator(".spot-list a")).to_have_count(2)
    page.locator(".spot-list a").last.click()
    page.wait_for_url("**/walker")


@pytest.mark.slow
@pytest.mark.parametrize("screen", ["phone"])
def test_a_link_to_an_alert_leads_through_the_login(page, tmp_path):
    set_password(tmp_path, "a long password")
    listener = Listener(port := free_port(), "127.0.0.2", f"https://cameras.test:{port}", *self_signed(tmp_path, "tls"))
    with mosquitto(tmp_path) as broker, Subscriber(broker) as others, console_at(broker, tmp_path, listener) as url:
        page.set_content(f'<a href="{url}#/alerts/e7">A notification</a>')
        with page.expect_navigation():
            page.get_by_role("link").click()
        for password in ("wrong", "a long password"):
            assert fits(page)
            page.get_by_label("Password").fill(password)
            with page.expect_navigation():
                page.get_by_text("Log in").click()
        expect(page.get_by_text("not in the history")).to_be_visible()
        expect(page.locator("#broker [data-state=watching]")).to_be_visible()
        StandIn(others).alert("e7")
        page.get_by_label("False").click()
        expect(page.locator(".single .tag.false")).to_be_visible()
        page.get_by_text("Log out").click()
        expect(page.get_by_label("Password")).to_be_visible()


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
    with farwatch("demo", "--console", "--port", "0", stdout=subprocess.PIPE) as demo:
        url = demo.stdout.readline().split()[-1]
        page.goto(f"{url}#/alerts?device=mesa-east&zone=track")
        expect(page.get_by_label("The target, enlarged").first).to_be_visible(timeout=150_000)
        page.goto(f"{url}#/tuning/mesa-east")
        page.get_by_label("Threshold slider").press("End")
        page.get_by_text("Save to the fleet file").click()
        expect(page.locator(".summary")).to_contain_text("revision 2", timeout=60_000)
        expect(page.locator(".rollout h2")).to_have_text("In force", timeout=60_000)
        demo.terminate()
        assert demo.wait() == 0
