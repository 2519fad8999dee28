"""Reading and reviewing alerts in Chromium."""

import json
import re
import time
import zipfile

import pytest
from playwright.sync_api import expect

from support.broker import eventually
from support.console import ask, fits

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

    page.get_by_label("From").fill("2020-06-01T12:00")
    expect(page).to_have_url(re.compile("since=2020-06-01T10%3A00%3A00Z$"))
    page.reload()
    expect(page.get_by_label("From")).to_have_value("2020-06-01T12:00")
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
        console.cam.alert(f"e{number}")
    open_alerts(page, console, 12)
    card = page.locator(".alert", has=page.locator("[href='#/alerts/e4']"))
    card.evaluate("card => card.scrollIntoView({block: 'center'})")
    before = card.bounding_box()
    console.cam.alert("late")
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


@both_screens
def test_marks_move_on_can_be_undone_and_lead_to_a_zone(page, console, screen):
    def mark(name, where):
        return page.keyboard.press(name[0].lower()) if screen == "desktop" else where.get_by_label(name).tap()

    for number in range(6):
        console.cam.alert(f"e{number}", box=(400 + number, 300, 10, 10), margin=9)
    open_alerts(page, console, 6, "#/alerts?mark=none")
    expect(page.locator(".alert.current")).to_be_visible()
    for name in ("False", "Real", "False"):
        mark(name, page.locator(".current"))
    expect(page.locator(".alert[data-mark]")).to_have_count(3)
    assert marks(console) == ["false", "real", "false", None, None, None]
    page.get_by_text("Undo", exact=True).click()
    expect(page.locator(".current .target")).to_have_attribute("href", "#/alerts/e3?mark=none")
    page.locator(".current .target").click()
    for name, following in [("False", "e2"), ("Real", "e1")]:
        expect(page.locator(".single")).to_be_visible()
        mark(name, page)
        page.wait_for_url(f"**/{following}?mark=none")
    page.keyboard.press("u")
    page.wait_for_url("**/e2?mark=none")
    expect(page.locator(".single")).to_be_visible()
    mark("False", page)
    page.wait_for_url("**/e1?mark=none")
    assert marks(console) == ["false", "real", "false", "false", None, None]

    page.get_by_text("3 false alerts gather in one spot").click()
    expect(page.locator(".offer")).to_contain_text("So did 1 real one")
    page.get_by_text("Ignore that spot").click()
    expect(page.locator(".verdict")).to_have_text("Keeps 0 of 6 recent alerts. Drops 1 real one.")
    expect(page.locator(".offer")).to_have_count(0)
    page.get_by_role("link", name="Fleet").click()
    expect(page.locator(".rate a")).to_have_text(["3", "2 to review"])
