"""Drawing zones and saving them, in Chromium."""

import re
import shlex

import cv2
import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from playwright.sync_api import expect

from farwatch.edge.evidence.labels import PictureLabel
from farwatch.edge.evidence.pictures import to_jpeg
from farwatch.edge.protocol.documents import ConfigDocument, public_key_of, sign
from farwatch.tools.fleet.file import load_fleet
from support.broker import eventually
from support.console import FLEET, FRAME, MARKUP, ask, fits, place

TRIANGLE, OTHER = [(0.1, 0.1), (0.5, 0.1), (0.1, 0.5)], [(0.6, 0.1), (0.9, 0.1), (0.9, 0.4)]


def tune(page, console):
    console.cam.health()
    # The page asks for a picture only once, and a camera that has not been heard yet gives none.
    eventually(lambda: ask(console.with_token, "/api/cameras/cam").json["state"] == "watching")
    page.goto(f"{console.url}#/tuning/cam")
    expect(page.get_by_alt_text("The camera's view")).to_be_visible()
    return page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def save(page):
    """With the mouse alone, since a locator would wait for the button and so hide a lost first click."""
    page.locator("aside .primary").scroll_into_view_if_needed()
    box = page.locator("aside .primary").bounding_box()
    page.mouse.click(box["x"] + 9, box["y"] + 9)


def draw(page, corners):
    button(page, "+ Draw a zone").click()
    for corner in [*corners, corners[0]]:
        page.mouse.click(*place(page, *corner))


def zones(console):
    return load_fleet(console.fleet).device("cam").config().zones


def near(corners):
    return pytest.approx(sum(corners, ()), abs=0.01)


def test_a_name_goes_to_its_own_zone_and_a_refused_one_is_not_saved(page, console):
    draw(tune(page, console), TRIANGLE)
    page.get_by_label("Name").fill("garden")
    expect(page.locator(".fault")).to_have_text("Two zones are called “garden”.")
    page.mouse.click(*place(page, 0.8, 0.8))
    expect(page.locator("aside .primary")).to_be_disabled()
    page.mouse.click(*place(page, 0.2, 0.2))
    page.get_by_label("Name").fill(MARKUP)
    page.mouse.click(*place(page, 0.8, 0.8))
    expect(page.get_by_label("Name")).to_have_value("garden")
    page.get_by_role("link", name="Live").click()
    page.get_by_role("link", name="Tuning").click()
    button(page, "garden").click()
    page.get_by_label("Name").fill("lawn")
    save(page)
    expect(button(page, "Discard")).to_be_hidden()
    above, below = FLEET.replace("zones.garden", "zones.lawn").split("\n# still")
    assert re.fullmatch(f"{re.escape(above)}\n.*\npolygon = .*\n\n# still{re.escape(below)}", console.fleet.read_text())
    assert sum(zones(console)[MARKUP].polygon, ()) == near(TRIANGLE)

    page.get_by_label("Threshold", exact=True).fill("0")
    expect(page.locator(".fault")).to_have_text("The threshold must be above 0.")
    page.get_by_label("Threshold", exact=True).fill("0.46")
    button(page, "+ Draw a zone").click()
    page.mouse.click(*place(page, 0.5, 0.3))
    expect(page.locator("aside .primary")).to_be_disabled()
    expect(page.locator(".fault")).to_have_text("Finish or cancel the zone that you are drawing.")
    page.keyboard.press("Escape")
    save(page)
    expect(page.locator(".rollout")).to_contain_text("detector.threshold from devices.camunset → 0.46")
    assert "\nthreshold = 0.46  # measured in May\n" in console.fleet.read_text()
    assert console.others.payloads("desired") == []


@pytest.mark.slow
def test_two_tabs_never_overwrite_each_other_and_privacy_asks_first(page, console):
    first, second = tune(page, console), tune(page.context.new_page(), console)
    for tab, corners in [(first, TRIANGLE), (second, OTHER)]:
        draw(tab, corners)
    first.get_by_label("Rule").select_option("privacy")
    save(first)
    expect(button(first, "Discard")).to_be_hidden()
    expect(second.locator(".overtaken")).to_contain_text("Someone else has changed the zone “zone 1”")
    saved = console.fleet.read_text()
    save(second)
    expect(second.locator(".fault")).to_contain_text("Not saved. Someone else has changed the zone “zone 1”")
    assert console.fleet.read_text() == saved
    second.get_by_label("Name").fill("mine")
    save(second)
    expect(second.locator(".outcome")).to_contain_text("Both changes are kept")
    expect(second.locator(".chip")).to_have_text(["garden", "mine", "zone 1"])

    button(second, "garden").click()
    button(second, "Remove zone").click()
    for answer, left in [("Cancel", {"garden", "mine", "zone 1"}), ("Save anyway", {"mine", "zone 1"})]:
        save(second)
        expect(second.get_by_role("dialog")).to_contain_text("“garden” will no longer be blanked")
        button(second, answer).click()
        expect(second.locator("[inert]")).to_have_count(0)
        assert zones(console).keys() == left
    assert sum(zones(console)["zone 1"].polygon, ()) == near(TRIANGLE)
    expect(first.locator(".chip")).to_have_text(["mine", "zone 1"])
    assert console.fleet.read_text().endswith("\n\n# still in its box\n[devices.spare]\n")
    console.fleet.write_text(console.fleet.read_text().replace("0.45", "0.7"))
    expect(first.get_by_label("Threshold", exact=True)).to_have_value("0.7")


@pytest.mark.slow
@pytest.mark.parametrize("screen", ["desktop", "phone"])
def test_corners_by_mouse_and_touch_with_undo_escape_and_refusals(page, console, screen):
    fingers = page.context.new_cdp_session(page)

    def tap(corner):
        (page.mouse.click if screen == "desktop" else page.touchscreen.tap)(*place(page, *corner))

    def drag(start, end, meanwhile=lambda: None):
        page.locator(".stage").scroll_into_view_if_needed()
        (x0, y0), (x1, y1) = place(page, *start), place(page, *end)
        if screen == "desktop":
            page.mouse.move(x0, y0), page.mouse.down(), page.mouse.move(x1, y1, steps=3), meanwhile(), page.mouse.up()
            return
        for kind, x, y in [("touchStart", x0, y0), ("touchMove", (x0 + x1) / 2, (y0 + y1) / 2), ("touchMove", x1, y1)]:
            fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
        meanwhile()
        fingers.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    button(tune(page, console), "+ Draw a zone").click()
    tap((0.3, 0.3))
    page.keyboard.press("Escape")
    expect(page.locator(".handle")).to_have_count(0)
    button(page, "+ Draw a zone").click()
    for corner in [(0.1, 0.1), (0.5, 0.1), (0.5, 0.5), (0.3, 0.02)]:
        tap(corner)
    expect(page.locator(".refusal")).to_have_text("No corner was added: two edges would cross.")
    tap((0.3, 0.9))
    expect(page.locator(".handle")).to_have_count(4)
    button(page, "Undo").click()
    for corner in [(0.1, 0.5), (0.1, 0.1)]:
        tap(corner)
    expect(page.locator(".handle.corner")).to_have_count(4)

    drag((0.1, 0.1), (0.9, 0.3))
    expect(page.locator(".refusal")).to_have_text("The corner was put back: two edges would cross.")
    drag((0.1, 0.1), (0.2, 0.2), lambda: page.keyboard.press("Escape"))
    drag((0.5, 0.3), (0.7, 0.3))
    expect(page.locator(".handle.corner")).to_have_count(5)
    button(page, "Undo").click()
    drag((0.1, 0.5), (-0.02, 0.9))
    assert fits(page)
    assert all(handle.bounding_box()["x"] >= 0 for handle in page.locator(".handle").all())
    save(page)
    expect(button(page, "Discard")).to_be_hidden()
    assert sum(zones(console)["zone 1"].polygon, ()) == near([(0.1, 0.1), (0.5, 0.1), (0.5, 0.5), (0, 0.9)])


@pytest.mark.slow
def test_a_change_is_followed_to_the_camera(page, console):
    stage, command = tune(page, console).locator(".rollout h2"), page.locator(".rollout pre")
    expect(stage).to_have_text("Saved, not yet in force")
    page.get_by_label("Your key file").fill("~/my key")
    expect(command).to_have_text(
        f"farwatch fleet apply {shlex.quote(str(console.fleet))} --device cam --key ~/'my key'"
    )
    wanted = {"revision": 1, "hash": load_fleet(console.fleet).device("cam").hash}
    console.cam.send("availability", "online", retain=True)
    console.cam.report(state="probation", trial=wanted)
    expect(stage).to_have_text("Rolling out")
    console.cam.report(state="rolled_back", failed=wanted | {"reason": "no frames came"})
    expect(page.locator(".rollout")).to_contain_text(re.compile("^Rolled back.*no frames came.*--force"))
    console.cam.report(state="applied", local={"zones": {"yard": {"polygon": TRIANGLE}}}, **wanted)
    expect(stage).to_have_text("In force")

    page.reload()
    button(page, "yard").click()
    button(page, "Remove zone").click()
    save(page)
    expect(page.locator(".fault")).to_contain_text("'yard' is set in the device's own file")
    button(page, "Discard").click()
    expect(button(page, "yard")).to_be_visible()
    assert console.fleet.read_text() == FLEET


@pytest.mark.slow
def test_a_saved_slip_can_be_taken_back_and_no_failure_leaves_a_false_word(page, console):
    yard = {"yard": {"polygon": TRIANGLE}}
    device, key = load_fleet(console.fleet).device("cam"), Ed25519PrivateKey.generate()
    signed = sign(ConfigDocument(device="cam", author="", time=0, revision=1, config=device.layer), key).text
    in_force = {"revision": 1, "hash": device.hash, "document": signed, "public_keys": [public_key_of(key)]}
    console.cam.report(state="applied", local={"zones": yard}, **in_force)
    console.cam.apart("e1", 3, margin=9)
    expect(tune(page, console).locator(".rollout h2")).to_have_text("In force")
    expect(page.locator(".verdict")).to_have_text("Keeps 1 of 1 recent alert.")

    page.route("**/preview?*", lambda route: route.abort())
    for name, start, end in [("yard", (0.2, 0.2), (0.25, 0.3)), ("garden", (0.8, 0.8), (0.7, 0.7))]:
        button(page, name).click()
        page.mouse.move(*place(page, *start)), page.mouse.down(), page.mouse.move(*place(page, *end)), page.mouse.up()
    expect(page.locator(".verdict")).to_have_text("No preview. The console cannot be reached.")
    page.unroute("**/preview?*")

    def lose_the_reply(route):
        answer = route.fetch()
        return route.fulfill(response=answer) if "questions" in answer.json() else route.abort()

    page.route("**/save", lose_the_reply)
    save(page)
    button(page, "Save anyway").click()
    expect(page.locator(".outcome")).to_have_text("It was saved.")
    expect(page.locator(".fault")).to_be_empty()
    page.unroute("**/save")

    button(page, "yard").click()
    button(page, "Remove zone").click()
    save(page)
    expect(page.locator(".fault")).to_contain_text(f"Its changes are in {console.fleet}")
    button(page, "Discard").click()
    button(page, "Go back to what is in force").click()
    button(page, "Go back").click()
    expect(page.locator(".rollout h2")).to_have_text("In force")
    assert load_fleet(console.fleet).device("cam").hash == device.hash


@pytest.mark.slow
@pytest.mark.parametrize("screen", ["phone"])
def test_a_finger_draws_a_small_zone_and_scrolls_and_zooms_without_moving_it(page, console):
    def touch(*steps):
        kinds = ["touchStart", *["touchMove"] * (len(steps) - 1), "touchEnd"]
        for kind, points in zip(kinds, [*steps, []], strict=True):
            at = [{"x": x, "y": y} for x, y in points]
            fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": at})

    fingers, outline = page.context.new_cdp_session(page), page.locator("polygon.chosen")
    button(tune(page, console), "+ Draw a zone").click()
    x, y = place(page, 0.2, 0.2)
    for across, down in [(0, 0), (48, 0)]:
        page.touchscreen.tap(x + across, y + down)
    page.get_by_role("link", name="Live").click()
    page.get_by_role("link", name="Tuning").click()
    expect(page.get_by_alt_text("The camera's view")).to_be_visible()
    for across, down in [(48, 20), (0, 20), (2, 3)]:
        page.touchscreen.tap(x + across, y + down)
    expect(page.locator(".handle.corner")).to_have_count(4)
    expect(page.locator(".handle.middle")).to_have_count(0)
    assert page.locator(".corner").first.evaluate("it => parseFloat(getComputedStyle(it, '::before').width)") < 8

    drawn, grip = outline.get_attribute("points"), page.locator(".grip").bounding_box()
    touch(*([(grip["x"] + 20 + step, grip["y"] + 20)] for step in (0, 20, 40)))
    expect(outline).not_to_have_attribute("points", drawn)
    page.get_by_label("Smallest").fill("6")
    page.get_by_label("Schedule").fill("18:00-06:00; someday")
    expect(page.locator(".fault")).to_contain_text("'someday' is not a day")
    page.get_by_label("Schedule").fill("18:00-06:00; sat,sun")

    button(page, "garden").click()
    page.evaluate("scrollTo(0, 0)")
    garden, (x, y) = outline.get_attribute("points"), place(page, 0.8, 0.8)
    touch(*([(x, y - step)] for step in (0, 30, 60, 90)))
    page.wait_for_function("() => scrollY > 0")
    page.evaluate("scrollTo(0, 0)")
    x, y = place(page, 0.5, 0.8)
    touch(*([(x - step, y), (x + step, y)] for step in range(20, 130, 15)))
    page.wait_for_function("() => visualViewport.scale > 1.5")
    assert outline.get_attribute("points") == garden
    page.locator("aside .primary").dispatch_event("click")
    expect(button(page, "Discard")).to_be_hidden()
    zone = zones(console)["zone 1"]
    assert (zone.min_size_px, zone.schedule, zone.time_zone) == (6, ("18:00-06:00", "sat,sun"), "Europe/Oslo")


@pytest.mark.slow
def test_a_new_privacy_zone_says_what_it_costs_and_then_shows_in_no_picture(page, console):
    def brightness(x, y):
        page.locator(".stage").scroll_into_view_if_needed()
        across, down = place(page, x, y)
        shot = page.screenshot(clip={"x": across, "y": down, "width": 2, "height": 2})
        return cv2.imdecode(np.frombuffer(shot, np.uint8), cv2.IMREAD_GRAYSCALE).mean()

    for name, box in [("left", (700, 500, 20, 20)), ("right", (1000, 500, 20, 20))]:
        console.cam.snapshot(console.cam.alert(name, box=box))
    close_up = PictureLabel(frame_size=FRAME, rotation=0, close_up=(300, 200, 40, 40), masked=())
    console.cam.send("crop/left/1", close_up.on_jpeg(to_jpeg(np.ones((40, 40), np.uint8))))
    eventually(lambda: ask(console.with_token, "/api/pictures/3").status == 200)
    draw(tune(page, console), TRIANGLE)
    page.get_by_label("Rule").select_option("privacy")
    save(page)
    expect(page.get_by_role("dialog")).to_contain_text("masks 2 of its stored pictures. It deletes 1 that")
    button(page, "Save anyway").click()
    expect(button(page, "Discard")).to_be_hidden()
    assert brightness(0.2, 0.2) > 100

    console.cam.refusal = "live pictures are off"
    drawn = zones(console)["zone 1"].model_dump(mode="json")
    console.cam.report(state="applied", config={"zones": {"zone 1": drawn}})
    expect(page.get_by_text("snapshots stand in")).to_be_visible()
    eventually(lambda: brightness(0.2, 0.2) < 50)
    # Each snapshot has its inset in one of the lower corners, and the other shows what lies beneath it.
    eventually(lambda: [brightness(x, 0.76) for x in (0.18, 0.82)] == pytest.approx([130, 135], abs=15))
    assert ask(console.with_token, "/api/pictures/3").status == 404
