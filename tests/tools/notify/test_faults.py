import pytest

from farwatch.edge.protocol.health import Health
from farwatch.tools.mqtt.parsing import from_fields
from farwatch.tools.notify.faults import FaultMonitor


class Watched:
    """A monitor that has long had its broker, and one camera that reports every minute while it is online."""

    def __init__(self, told=()):
        self.monitor, self.now, self.told, self.is_reporting = FaultMonitor(told), 0, [], True
        self.monitor.advance(60, None)
        self.report()
        self.link(online=True)

    def report(self, **health):
        self.health = {"state": "watching"} | health
        self.monitor.hear_health("mast", from_fields(Health, {"device": "mast", "uptime_s": self.now} | self.health))

    def link(self, *, online):
        self.online = online
        self.monitor.hear_availability("mast", online=online)

    def wait(self, seconds, broker_fault=None):
        """Return the titles of what is told meanwhile."""
        earlier = len(self.told)
        for _ in range(seconds):
            self.now += 1
            if self.online and self.is_reporting and self.now % 60 == 0:
                self.report(**self.health)
            self.told += self.monitor.advance(1, broker_fault)
        return [change.title for change in self.told[earlier:]]


@pytest.mark.parametrize(
    ("health", "title", "text", "recovery"),
    [
        ({"state": "blind", "reason": "covered"}, "mast is blind", "covered", "mast is watching"),
        ({"state": "no_signal"}, "mast gets no picture from its camera", "", "mast is watching"),
        ({"problems": ["the disk is full"]}, "mast has a problem", "disk is full", "a problem of mast has gone"),
        ({"undervoltage": True}, "mast has a problem", "undervoltage", "a problem of mast has gone"),
    ],
)
def test_a_fault_is_told_once_in_its_own_word_and_so_is_its_recovery(health, title, text, recovery):
    camera = Watched()
    camera.report(**health)
    assert (camera.wait(20), camera.wait(3600)) == ([title], [])
    assert text in camera.told[0].text
    camera.report()
    assert (camera.wait(40), camera.wait(3600)) == ([f"Recovered: {recovery}"], [])


def test_a_dead_link_is_told_within_two_minutes_of_which_the_broker_takes_ninety_seconds():
    camera = Watched()
    camera.link(online=False)
    assert camera.wait(120 - 90 - 5) == ["mast is offline"]
    camera.link(online=True)
    assert camera.wait(40) == ["Recovered: mast is online"]


def test_restarts_night_and_a_problem_that_counts_are_no_news():
    camera = Watched()
    for _ in range(3):
        camera.link(online=False)
        camera.wait(10)
        camera.link(online=True)
        camera.report(state="degraded", reason="night")
        camera.wait(60)
    assert camera.told == []
    for count in range(5, 15):
        camera.report(problems=[f"{count} pictures were refused"])
        camera.wait(60)
    assert len(camera.told) == 1


@pytest.mark.parametrize(("away_s", "back_s"), [(2, 2), (14, 1), (20, 20), (30, 90), (60, 240), (120, 600)])
def test_a_link_that_flaps_for_six_hours_does_not_flood_and_its_end_is_told(away_s, back_s):
    camera = Watched()
    while camera.now < 6 * 3600:
        for online, seconds in ((False, away_s), (True, back_s)):
            camera.link(online=online)
            camera.wait(seconds)
    assert 1 <= len(camera.told) <= 7
    assert camera.wait(1800) == ["Recovered: mast is online"]


def test_a_blind_camera_that_gets_worse_has_not_recovered():
    camera = Watched()
    camera.report(state="blind")
    camera.wait(60)
    camera.report(state="no_signal")
    assert camera.wait(300) == ["mast gets no picture from its camera"]
    camera.link(online=False)
    assert camera.wait(300) == ["mast is offline"]
    camera.link(online=True)
    assert camera.wait(300) == ["Recovered: mast is online"]
    assert camera.told[-1].text == "It gets no picture from its camera."


def test_a_restart_of_the_broker_blames_no_camera():
    camera = Watched()
    camera.link(online=False)
    assert camera.wait(50, "cannot reach it") + camera.wait(35) == []
    camera.link(online=True)
    assert camera.wait(300) == []


def test_a_camera_that_the_broker_wrongly_holds_online_is_offline_until_it_speaks():
    camera = Watched()
    camera.monitor.hear_interval("mast", 3600)
    camera.is_reporting = False
    assert (camera.wait(3 * 3600), camera.wait(120)) == ([], ["mast is offline"])
    restarted = Watched([(change.device, change.key, change.text) for change in camera.told])
    restarted.is_reporting = False
    assert restarted.wait(600) == []
    restarted.report()
    assert restarted.wait(40) == ["Recovered: mast is online"]


def test_sleep_is_no_fault():
    camera = Watched()
    camera.report(state="asleep")
    assert camera.wait(3600) == []
    assert camera.monitor.summary(lambda _: True) == ("Daily check: all is well", "1 camera online, 1 of them asleep.")


def test_the_daily_line_says_all_is_well_only_when_it_is():
    camera = Watched()
    assert camera.monitor.summary(lambda _: True)[0] == "Daily check: all is well"
    assert camera.monitor.summary(lambda _: False)[0] == "Daily check: no camera has been heard from"
    camera.report(armed=False)
    camera.monitor.hear_availability("gate", online=False)
    assert camera.monitor.summary(lambda _: True) == (
        "Daily check: 2 of 2 cameras not well",
        "gate is offline; mast is disarmed",
    )
    camera.wait(1, "cannot reach it")
    assert camera.monitor.summary(lambda _: True)[0] == "Daily check: the relay has lost the broker"
