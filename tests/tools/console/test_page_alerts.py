"""Reading and reviewing alerts in Chromium."""

import json
import re
import time
import zipfile

import pytest
from playwright.sync_api import expect

from support.broker import eventually
from support.console import FLEET, StandIn, ask, clip_bytes, fits

pytestmark = pytest.mark.slow
both_screens = pytest.mark.parametrize("screen", ["desktop", "phone"])

SLOW_LINK = """() => {
  const quick = fetch;
  window.fetch = (...request) => new Promise((done) => setTimeout(done, 500)).then(() => quick(...request));
}"""


def open_alerts(page, console, count, address="#/alerts"):
    eventually(lambda: len(ask(console.with_token, "/api/alerts?limit=200").json) == count)
    page.goto(console.url + address)


def marks(console):
    return [alert["mark"] for alert in ask(console.with_token, "/api/alerts").json]


def test_sizes_times_and_floods_are_told_truly(page, console, tmp_path):
    console.cam.alert("e1", box=(9, 9, 12, 28), zones=["gate"], time="2001-02-03T04:05:06Z", time_trusted=False)
    console.cam.alert("e1", "end", box=(9, 9, 4, 4), time="2001-02-03T04:05:09Z", time_trusted=False)
    console.cam.send("notice", json.dumps({"id": "n", "type": "flood", "time": time.time(), "text": "Too much stirs."}))
    console.cam.send("snapshot/e1/1", b"\xff\xd8\xff still")
    console.cam.send("clip/e1", b"....ftyp moving")
    open_alerts(page, console, 2, "#/alerts?zone=gate")
    expect(page.locator(".alert")).to_contain_text(
        re.compile("Arrived .* is not set, said 3 Feb 2001, 05:05:06.*12×28")
    )
    expect(page.locator(".notice")).to_contain_text("Too much stirs.")

    page.get_by_label("From", exact=True).fill("2020-06-01")
    expect(page).to_have_url(re.compile("since=2020-05-31T22%3A00%3A00Z$"))
    page.get_by_label("From, the time").fill("12:00")
    page.get_by_label("To", exact=True).fill("2099-12-31")
    expect(page).to_have_url(re.compile("since=2020-06-01T10%3A00%3A00Z&until=2099-12-31T23%3A00%3A00Z$"))
    page.reload()
    expect(page.get_by_label("From, the time")).to_have_value("12:00")
    expect(page.get_by_label("To", exact=True)).to_have_value("2099-12-31")
    expect(page.locator(".alert video")).to_be_attached()
    with page.expect_download() as table:
        page.get_by_text("Export CSV").click()
    assert re.search(",False,cam,e1,,False,2.0,1.0,12,28,", table.value.path().read_text())
    page.get_by_label("Open this alert").click()
    with page.expect_download() as download:
        page.get_by_text("Download").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert (archive.read("snapshot.jpg")[-5:], archive.read("clip.mp4")[-6:]) == (b"still", b"moving")
        assert json.loads(archive.read("alert.json"))["latest"]["event"] == "e1"


@both_screens
def test_the_list_stays_under_the_reader_and_back_returns_to_the_place(page, console):
    for number in range(12):
        console.cam.apart(f"e{number}", number)
    open_alerts(page, console, 12)
    card = page.locator(".alert", has=page.locator("[href='#/alerts/e4']"))
    card.evaluate("card => card.scrollIntoView({block: 'center'})")
    before = card.bounding_box()
    console.cam.apart("late", 15, time=time.time() - 1800)
    expect(page.get_by_text("Show 1 new")).to_be_visible()
    assert (card.bounding_box(), page.locator(".alert").count()) == (before, 12)
    card.get_by_label("Open this alert").click()
    expect(page.locator(".single")).to_be_visible()
    assert fits(page)
    page.evaluate(SLOW_LINK)  # so that a poll overtakes the loading of the list
    page.go_back()
    eventually(lambda: card.bounding_box() == before)
    assert fits(page)
    page.get_by_text("Show 1 new").click()
    expect(page.locator(".alert .target").first).to_have_attribute("href", "#/alerts/late")
    expect(page.locator(".alert").first).to_contain_text("arrived 30 min late")


def test_an_incident_has_its_label_and_best_picture_and_possible_events_are_a_click_away(page, console):
    for number, size in enumerate((10, 40, 20)):
        console.cam.snapshot(console.cam.alert(f"step{number}", box=(100 + number, 100, size, size)))
    console.cam.apart("doubt", 10, level="possible")
    open_alerts(page, console, 4)
    expect(page.locator(".alert .target")).to_have_attribute("href", "#/alerts/step1")
    expect(page.locator(".events a")).to_have_count(3)
    assert page.title() == "alerts · farwatch"

    page.get_by_label("Possible events too").check()
    expect(page.locator(".label")).to_have_text(["Possible movement", "Movement"])
    page.get_by_role("button", name="Possible movement").click()
    page.get_by_role("button", name="Bird").click()
    expect(page.locator(".label")).to_have_text(["Bird", "Movement"])
    page.get_by_label("Possible events too").uncheck()
    page.reload()  # or the list from before would pass for the new one
    expect(page.locator(".label")).to_have_text(["Bird", "Movement"])
    page.get_by_label("Label").select_option("unknown")
    expect(page.locator(".label")).to_have_text(["Movement"])
    page.get_by_role("button", name="False").click()
    expect(page.locator(".review")).to_contain_text("Marked 3 events as false.")
    assert marks(console) == [None, "false", "false", "false"]

    page.reload()  # so that nobody has touched it
    expect(page.locator(".alert")).to_have_count(1)
    console.cam.apart("late", 15, time=time.time() - 1800)
    expect(page).to_have_title("(1) alerts · farwatch")
    expect(page.locator(".alert").first.locator("h2")).to_contain_text("new")


@pytest.mark.parametrize("screen", ["phone"])
def test_a_double_tap_marks_one_and_undo_goes_back_across_a_page(page, console):
    for number in range(32):
        StandIn(console.others, f"cam{number}").alert(f"e{number}", "end")
    page.clock.install()
    open_alerts(page, console, 32)
    expect(page.locator(".alert")).to_have_count(30)
    page.clock.pause_at(time.time() + 10)  # too little to time a request out
    box = page.locator(".alert").first.get_by_label("False").bounding_box()
    for _ in range(2):
        page.touchscreen.tap(box["x"] + 9, box["y"] + 9)
    page.clock.resume()
    expect(page.locator(".review")).to_contain_text("Marked as false.")
    assert marks(console)[:2] == ["false", None]
    buttons, bar = (page.locator(part).bounding_box() for part in (".current .marks", ".review"))
    assert buttons["y"] + buttons["height"] <= bar["y"]

    page.locator(".alert").last.get_by_label("Real").tap()
    expect(page.locator(".alert")).to_have_count(2)
    page.get_by_text("Undo", exact=True).tap()
    expect(page.locator(".current .target")).to_have_attribute("href", "#/alerts/e2")
    page.locator(".alert").first.get_by_label("Clear the mark").tap()
    eventually(lambda: not any(marks(console)))

    page.get_by_text("More filters").tap()
    assert fits(page)
    assert all(field.bounding_box()["width"] > 120 for field in page.locator(".moment input").all())


def test_marks_lead_to_a_rule_that_is_applied_only_when_asked(page, console):
    console.cam.alert("walker", box=(400, 300, 12, 30), margin=9)
    for number in range(7):
        console.cam.alert(f"e{number}", box=(400 + number, 300, 5, 4), margin=9)
    open_alerts(page, console, 8)
    expect(page.locator(".alert.current")).to_be_visible()
    page.keyboard.press("f")
    page.goto(f"{console.url}#/alerts/walker")
    expect(page.locator(".single .tag.false")).to_be_visible()
    page.keyboard.press("r")
    expect(page.locator(".single .tag.real")).to_be_visible()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    expect(page.locator(".review")).to_contain_text("Marked as real.")
    page.get_by_text("Copy link").click()
    copied = eventually(lambda: page.evaluate("navigator.clipboard.readText()"))
    assert copied == page.url == f"{console.url}#/alerts/walker"

    page.goto(f"{console.url}#/alerts/e6")
    page.get_by_label("Clear the mark").click()
    page.get_by_label("False").click()
    page.get_by_text("A rule would remove 7 false alerts").click()
    expect(page.locator(".offer")).to_contain_text(
        "1In the dotted box, leave out what is smaller than 6 pixels."
        "This would have removed 7 false alerts and 0 real ones."
    )
    expect(page.locator(".stage .number")).to_have_text("1")
    expect(page.locator(".verdict")).to_have_text("Keeps 8 of 8 recent alerts.")
    page.get_by_label("Try rule 1").click()
    expect(page.locator(".verdict")).to_have_text("Keeps 1 of 8 recent alerts.")
    expect(page.locator(".offer")).to_have_count(0)
    assert console.fleet.read_text() == FLEET


def test_a_console_that_hangs_is_shown_up_and_loses_no_mark(page, console):
    for number in range(3):
        console.cam.apart(f"e{number}", number)
    page.clock.install()
    open_alerts(page, console, 3)
    expect(page.locator(".alert.current")).to_be_visible()
    page.keyboard.press("r")
    expect(page.locator(".review")).to_contain_text("Marked as real.")

    hanging = []
    page.route("**/api/**", lambda route: hanging.append(route))
    eventually(lambda: page.title() and hanging)  # any call lets Playwright run its handlers
    page.keyboard.press("f")
    expect(page.locator(".review")).to_contain_text("Storing")
    eventually(lambda: page.title() and len(hanging) > 1)
    page.clock.fast_forward(16_000)
    expect(page.locator("#fault")).to_contain_text("The console has not answered for 15 seconds.")
    expect(page.locator(".review")).to_contain_text("Not stored yet.")
    page.keyboard.press("f")
    page.get_by_text("Undo", exact=True).click()
    assert marks(console) == ["real", None, None]
    page.unroute_all(behavior="ignoreErrors")
    page.reload()
    eventually(lambda: marks(console) == ["real", "false", None])


def test_a_clip_plays_on_through_updates_and_pictures_can_be_deleted(page, console):
    console.cam.snapshot(console.cam.alert("e1"))
    console.cam.send("clip/e1", clip_bytes())
    open_alerts(page, console, 1, "#/alerts/e1")
    expect(page.locator("video.started")).to_be_visible()
    playing = page.locator("video").element_handle()
    console.cam.alert("e1", "update", score=77)
    expect(page.locator(".facts")).to_contain_text("77")
    assert playing.evaluate("video => video.isConnected && !video.paused")

    page.get_by_text("Delete pictures").click()
    page.get_by_text("Delete them").click()
    expect(page.get_by_text("No picture")).to_be_visible()
    assert [ask(console.with_token, f"/api/pictures/{number}").status for number in (1, 2)] == [404, 404]
