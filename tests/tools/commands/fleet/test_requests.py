"""`fleet logs`, `why` and `restart` against the daemon, through real mosquitto."""

import base64
import contextlib
import json
import logging
import signal
import time
from datetime import datetime, timedelta, timezone

import pytest

from farwatch.edge.config import Config
from farwatch.edge.config.remote import redactor
from farwatch.edge.delivery.uplink import Uplink
from farwatch.edge.errors import InputError
from farwatch.edge.protocol.commands import MAX_ANSWER_BYTES
from farwatch.edge.system import logbook
from farwatch.tools.commands.fleet.requests import parse_time
from farwatch.tools.synthetic.walk import walk
from support.broker import eventually
from support.daemon import farwatch, running, write_config
from support.fleet import Operator, caught_up, signed
from support.garden import MAGENTA, magenta, passing
from support.video import write_video


@pytest.fixture
def ann(tmp_path, capsys, broker):
    return Operator(tmp_path / "ann", capsys, broker.url)


@pytest.fixture
def config(tmp_path, broker, ann):
    def config(frames=None, **tables):
        video = write_video(tmp_path / "scene.mkv", frames or walk(10, range(0), (128, 96)), fps=10, layout="yuv420p")
        tables |= {"source": {"realtime": True, "loop": True}, "fleet": {"public_keys": [ann.public_key]}}
        return write_config(tmp_path, video, broker.url.replace("//", "//cam:hunter2@"), **tables)

    return config


def ask(ann, command, *options):
    assert ann.run(command, "--device", "cam", "--json", *options) == 0, ann.err
    return json.loads(ann.out)


def until_state(heard, state, after=0):
    eventually(lambda: state in [health["state"] for health in heard.json("health")[after:]], timeout=120)


@pytest.mark.slow
def test_the_log_outlasts_a_hang_and_a_restart_and_an_idle_camera_writes_nothing(ann, config, heard, tmp_path):
    def files():
        """The view is stored once, soon after the scene is learned."""
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "state").rglob("*") if "view" not in path.name}

    with farwatch("run", "-c", config()) as process:
        until_state(heard, "watching")
        eventually(lambda: "watching" in str(logbook.read(tmp_path / "state")))  # it is logged after it is sent
        process.send_signal(signal.SIGABRT)  # as the watchdog does
        process.wait()
    eventually(lambda: heard.payloads("availability")[-1] == b"offline")  # the will follows its last health
    count = len(heard.json("health"))
    with farwatch("run", "-c", config(health={"interval_s": 1})) as process:
        until_state(heard, "watching", count)
        assert (ann.run("restart", "--device", "cam"), ann.out, process.poll()) == (0, "cam has restarted.\n", None)
        until_state(heard, "watching", len(caught_up(heard).json("health")))
        log = "\n".join(ask(ann, "logs")["lines"])
        before, count = files(), len(heard.json("health"))
        eventually(lambda: len(heard.json("health")) > count + 2)
        assert files() == before
    places = [
        log.index(words) for words in ("watching", "crashed or hung", "in _watch", "asks for: restart", "stopped")
    ]
    assert (places == sorted(places), log.count("is starting")) == (True, 3)


def test_a_request_needs_a_trusted_key_and_works_once(ann, config, heard, tmp_path, capsys):
    with running(config()):
        eventually(lambda: heard.json("reported"))
        stranger = Operator(tmp_path / "bob", capsys, ann.tables["mqtt"]["url"])
        assert (stranger.run("restart", "--device", "cam"), "does not trust" in stranger.err) == (1, True)
        ask(ann, "logs")
        genuine = caught_up(heard).json("signed")[-1]
        for name in (genuine["id"], "another"):  # with its old id, and with a challenge of its own
            if name == "another":
                heard.publish("farwatch/cam/command/challenge", json.dumps({"id": name}))
            heard.publish("farwatch/cam/command/signed", json.dumps(genuine | {"id": name}))
            eventually(lambda name=name: "replay" in str(heard.json(name)[-1:]))


def test_a_long_log_comes_in_parts_within_the_limit_and_holds_no_secret(ann, config, heard, tmp_path):
    (tmp_path / "state").mkdir()
    lines = [f"{number} {hash(str(number)):x} rtsp://me:pw@cam/key=pw hunter2 {200 * '.'}" for number in range(2000)]
    (tmp_path / "state/log-v1.txt").write_text("\n".join(lines))
    with running(config()):
        eventually(lambda: heard.json("reported"))
        told = ask(ann, "logs", "-n", 2000)["lines"]
    assert 0.9 * MAX_ANSWER_BYTES < len(json.dumps(told, separators=",:")) < MAX_ANSWER_BYTES
    assert told[-1].split()[::2] == ["1999", "rtsp://cam", 200 * "."]
    assert ("hunter2" in str(told), caught_up(heard).json("reply")[-1]["parts"] > 1) == (False, True)


def test_a_camera_that_cannot_answer_is_told_from_one_that_does_not(ann, heard):
    def complaint():
        assert ann.run("logs", "--device", "cam", "--timeout", 0.2) == 1
        return ann.err

    assert "never heard" in complaint()
    heard.publish("farwatch/cam/availability", "online", retain=True)
    heard.publish("farwatch/cam/config/reported", json.dumps({"revision": 0, "version": "0.1.0"}), retain=True)
    assert "(0.1.0) that takes no requests" in complaint()
    heard.publish("farwatch/cam/config/reported", json.dumps({"revision": 0, "abilities": ["requests"]}), retain=True)
    assert "online, but did not answer" in complaint()
    heard.publish("farwatch/cam/availability", "offline", retain=True)
    assert "is offline" in complaint()


def test_why_gives_the_health_of_that_time(ann, config, heard, monkeypatch):
    send = Uplink.report_health
    monkeypatch.setattr(Uplink, "report_health", lambda *arguments: (send(*arguments), time.sleep(0.3)))  # a busy board
    with running(config()):
        until_state(heard, "watching")
        now, long_ago = ask(ann, "why"), ask(ann, "why", "--at", "2h ago")
        assert (ann.run("why", "--device", "cam"), ": watching, " in ann.out.partition("\n")[0]) == (0, True)
    assert (now["health"]["state"], now["changes"][-1]["state"]) == ("watching", "watching")
    assert (long_ago["health"], long_ago["changes"]) == (None, [])


@pytest.mark.slow
def test_why_shows_a_near_miss_masked_and_forgets_it_at_a_new_privacy_zone(ann, config, heard, tmp_path):
    def pictures(reason=""):
        return [base64.b64decode(miss["jpeg"]) for miss in ask(ann, "why")["near_misses"] if reason in miss["reason"]]

    def scene():
        for picture in passing():
            picture[168:] = MAGENTA  # just below the walker's feet
            yield picture

    zones = {"garden": {"polygon": [[0, 0.55], [1, 0.55], [1, 1], [0, 1]], "privacy": True}}
    with running(config(scene(), events={"min_travel_px": 5000})):
        eventually(lambda: heard.json("reported"))
        eventually(lambda: any(map(magenta, pictures("min_travel_px"))), timeout=60)
        ann.run("why", "--device", "cam", "--out", tmp_path / "why")
        assert ("less than min_travel_px" in ann.out, str(tmp_path / "why/near-miss-01.jpg") in ann.out) == (True, True)
        heard.publish("farwatch/cam/config/desired", signed(ann.key, 1, {"zones": zones}), retain=True)
        eventually(lambda: heard.json("reported")[-1]["highest_revision"])
        assert not any(map(magenta, eventually(pictures, timeout=60)))


def test_an_error_that_ends_a_run_is_kept_without_its_text(tmp_path, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    monkeypatch.setattr("faulthandler.enable", lambda _: None)
    password = "hunter2"
    with contextlib.suppress(KeyError), logbook.keeping(tmp_path):
        for _ in range(100):
            logging.warning(5000 * "x")
        raise KeyError(password)
    lines = logbook.read(tmp_path)
    assert (lines[-1].endswith("Z KeyError"), password in str(lines), len(str(lines)) < 300_000) == (True, False, True)


def test_a_password_is_removed_however_a_url_spells_it():
    redact = redactor(Config.model_validate({"source": {"url": "rtsp://me:a%2Fb@cam"}}))
    assert redact("a/b, a%2Fb, http://u:p@w@[::1]:80/x?pwd=1 end") == "***, ***, http://[::1]:80 end"


NOW = datetime(2027, 1, 1, 9, 30, tzinfo=timezone.utc)


@pytest.mark.parametrize(
    ("text", "ago_s"),
    [("now", 0), ("90m ago", 5400), ("2H", 7200), ("9:00Z", 1800), ("22:30Z", 39600), ("2027-01-01 10:00+01:00", 1800)],
)
def test_a_time_can_be_given_in_several_ways(text, ago_s):
    assert NOW - parse_time(text, NOW) == timedelta(seconds=ago_s)


@pytest.mark.parametrize("text", ["", "25:00", "yesterday", "2028-01-01", "9" * 30 + "d", "0001-01-01"])
def test_a_time_that_cannot_be_meant_is_refused(text):
    with pytest.raises(InputError, match="--at"):
        parse_time(text, NOW)
