import json
import signal
import subprocess
import time
from datetime import datetime, timedelta, timezone
from importlib.resources import files

import jinja2
import pytest

from farwatch.edge.delivery.arming import Arming
from farwatch.edge.delivery.picture_link import PictureLink
from farwatch.edge.evidence.labels import PictureLabel
from farwatch.edge.protocol.events import EventMessage, EventPicture
from farwatch.tools.bench.loopback import HOST, free_port
from support import needs
from support.broker import Subscriber, eventually, mosquitto
from support.delivery import linked, picture, report_health, retained
from support.disks import small_disk
from support.link import Link
from support.messages import event
from support.tls import self_signed

SQUARE = {"polygon": [[0, 0], [1, 0], [1, 1]]}


def test_events_wait_out_an_outage_and_arrive_in_order(tmp_path, broker, heard):
    broker.stop()
    with linked(tmp_path, broker.url) as uplink:
        sent = [event() for _ in range(50)]
        uplink.send(sent, pictures=[picture()])
        assert "cannot reach" in eventually(lambda: uplink.fault)
        broker.start()
        eventually(lambda: len(heard.json("event")) == 50 and heard.payloads("snapshot") and not uplink.waiting)
    assert [(got["id"], got["seq"]) for got in heard.json("event")] == [(e.id, n) for n, e in enumerate(sent, 1)]
    assert retained(broker, "event") == retained(broker, "snapshot") == []


def test_availability_is_right_after_each_kind_of_reconnect(tmp_path, broker, heard):
    def after(fault):
        heard.catch_up()  # or a restarted broker would send it the last one again
        count = heard.payloads("availability").count(b"online")
        fault()
        eventually(lambda: heard.payloads("availability").count(b"online") > count)
        return retained(broker, "availability")[-1]

    with Link(broker) as link, linked(tmp_path, link.url):
        eventually(lambda: heard.payloads("availability"))
        assert after(link.cut_unnoticed) == b"online"
        assert after(lambda: heard.publish("farwatch/cam/availability", b"offline", retain=True)) == b"online"
        assert after(lambda: (broker.stop(), broker.start())) == b"online"
    assert retained(broker, "availability") == [b"offline"]


@pytest.mark.parametrize("answer", ["refuse", "hang up"])
def test_a_broker_that_speaks_only_mqtt_311_works(tmp_path, broker, heard, answer):
    with Link(broker, mqtt5=answer) as link, linked(tmp_path, link.url) as uplink:
        uplink.send([event(id="m1")])
        assert eventually(lambda: heard.json("event"))[0]["id"] == "m1"


def test_a_picture_on_a_slow_link_holds_up_no_event(tmp_path, broker, heard):
    with Link(broker, bytes_per_s=50_000) as link, linked(tmp_path, link.url) as uplink:
        uplink.send([], pictures=[picture(1, bytes(5_000_000))])
        eventually(lambda: sum(link.chunks) > 10_000)
        uplink.send([event()])
        eventually(lambda: heard.json("event"))
        assert heard.payloads("snapshot") == []


def test_a_picture_too_large_for_the_broker_is_dropped_and_counted(tmp_path):
    settings = "allow_anonymous true\nmax_packet_size 2000"
    with mosquitto(tmp_path, settings) as broker, Subscriber(broker) as heard, linked(tmp_path, broker.url) as uplink:
        uplink.send([], pictures=[picture(1, b"small"), picture(2, bytes(5000))])
        assert eventually(lambda: heard.payloads("snapshot")) == [b"small"]
        eventually(lambda: uplink.outbox.health.dropped["picture"] == 1)


def test_after_an_outage_the_newest_picture_goes_first_and_is_the_one_that_stays_shown(tmp_path, broker, heard):
    def after_an_outage(mqtt, count, **tables):
        heard.messages.clear()
        with linked(tmp_path, stopped.url, mqtt) as uplink:
            uplink.send([], pictures=[picture(ord(name), name.encode()) for name in "abc"])
        with linked(tmp_path, broker.url, mqtt, **tables):
            eventually(lambda: len(heard.payloads("snapshot")) == count)
        return b"".join(heard.payloads("snapshot"))

    with mosquitto(tmp_path) as stopped:
        pass
    assert after_an_outage({}, 4, home_assistant={"discovery": True}) == b"cbac"
    assert after_an_outage({"last_snapshot": True}, 3) == b"cba"
    assert heard.payloads("last_snapshot") == [b"c"]


def test_a_close_up_goes_ahead_of_the_snapshot_of_its_frame_but_not_of_a_later_one(tmp_path, broker, heard):
    with linked(tmp_path, f"mqtt://{HOST}:{free_port()}") as uplink:
        for number, kind in [(1, "crop"), (1, "snapshot"), (2, "crop"), (2, "snapshot")]:
            uplink.send_picture(kind, picture(number, f"picture {number} {kind}".encode()))
    with linked(tmp_path, broker.url):
        eventually(lambda: len(heard.payloads("snapshot")) == 2)
    sent = [message.payload[8:] for message in heard.messages if message.payload.startswith(b"picture")]
    assert sent == [b"2 crop", b"2 snapshot", b"1 crop", b"1 snapshot"]


def masked(content, *zones):
    return PictureLabel(frame_size=(9, 9), rotation=0, close_up=None, masked=zones).text.encode() + content


def test_a_new_privacy_zone_cuts_off_the_picture_on_its_way_and_clears_the_retained_one(tmp_path, broker, heard):
    keeps, zones, new = {"last_snapshot": True}, set(), masked(b"new", "door")
    with Link(broker, bytes_per_s=200_000) as link, linked(tmp_path, link.url, keeps, zones.copy) as uplink:
        uplink.send([], pictures=[picture(1, masked(b"old"))])
        eventually(lambda: not uplink.waiting)
        uplink.send_picture("clip", picture(1, masked(bytes(1_000_000))))
        eventually(lambda: sum(link.chunks) > 10_000)
        zones.add("door")
        uplink.send_picture("crop", picture(1, masked(b"cut before the zone came")))
        eventually(lambda: heard.payloads("last_snapshot") == [masked(b"old"), b""])
        link.bytes_per_s = None
        uplink.send([], pictures=[picture(2, new)])
        eventually(lambda: not uplink.waiting and uplink.outbox.is_stored)
        assert {kind for kind, count in uplink.outbox.health.dropped.items() if count} == {"clip", "picture"}
    assert heard.payloads("clip") == heard.payloads("crop") == []
    with linked(tmp_path, broker.url, keeps, zones.copy) as uplink:
        uplink.send_picture("crop", picture(2, new))
        eventually(lambda: not uplink.waiting)
        assert retained(broker, "last_snapshot") == [new]
    with linked(tmp_path, broker.url, keeps, lambda: {"door", "added while it was stopped"}):
        eventually(lambda: retained(broker, "last_snapshot") == [])


@pytest.mark.parametrize("quota_mb", [0, 200])
def test_a_picture_is_on_the_disk_once_and_stays_after_sending_only_if_the_quota_allows(
    tmp_path, broker, heard, quota_mb
):
    def copies():
        return [path.name for path in state.rglob("*") if path.is_file() and b"the picture" in path.read_bytes()]

    state = tmp_path / "state"
    with linked(state, f"mqtt://{HOST}:{free_port()}", evidence={"quota_mb": quota_mb}) as uplink:
        uplink.send([], pictures=[picture(1, b"the picture")])
    assert copies() == ["snapshot-1.unsent.jpg"]
    for _ in range(2):
        with linked(state, broker.url, evidence={"quota_mb": quota_mb}) as uplink:
            eventually(lambda: heard.payloads("snapshot") and not uplink.waiting)
    assert (heard.payloads("snapshot"), copies()) == ([b"the picture"], ["snapshot-1.jpg"] * bool(quota_mb))


def test_on_a_read_only_card_pictures_are_still_sent(tmp_path, broker, heard):
    with small_disk(tmp_path / "disk", 2) as disk:
        disk.remount("ro")
        with linked(disk.folder, broker.url) as uplink:
            uplink.send([event()], pictures=[picture()])
            eventually(lambda: heard.payloads("snapshot") and heard.json("event"))


def test_after_a_busy_day_a_share_of_the_budget_is_left_for_the_close_up_of_a_confirmed_event(tmp_path, broker, heard):
    def passes(number, level):
        start = event(level=level)
        uplink.send([start, event("update"), event("end")])
        uplink.send_picture("crop", picture(number, level.encode() * 200), start)
        for kind, size in (("snapshot", 8000), ("crop", 2000), ("clip", 8000)):
            uplink.send_picture(kind, picture(number, bytes(size))._replace(frame=2), event("update"))
        eventually(lambda: not uplink.waiting)
        return str(uplink.problems)

    with linked(tmp_path, broker.url, outbox={"daily_budget_mb": 0.1}) as uplink:
        problems = [passes(number, "possible") for number in range(25)]
        passes(99, "confirmed")
        eventually(lambda: b"confirmed" * 200 in heard.payloads("crop"))
        pictures = sum(len(payload) for kind in ("snapshot", "crop", "clip") for payload in heard.payloads(kind))
    assert (problems[0], "daily_budget_mb" in problems[-1]) == ("[]", True)
    assert (pictures < 80_000, len(list(tmp_path.rglob("snapshot-2.jpg")))) == (True, 26)


def test_a_kind_of_picture_that_the_acl_denies_holds_up_no_other_and_health_names_the_line(tmp_path):
    shipped = files("farwatch.firmware_config").joinpath("mosquitto.acl").read_text()
    acl, lines = tmp_path / "acl", [f"pattern write farwatch/%u/{kind}/#" for kind in ("clip", "crop")]
    acl.write_text(shipped.replace(lines[0], "").replace(lines[1], ""))
    with (
        mosquitto(tmp_path, f"allow_anonymous true\nacl_file {acl}") as broker,
        Subscriber(broker, ("operator", "")) as heard,
        linked(tmp_path, broker.url, {"username": "cam", "crops": True}) as uplink,
    ):
        for number in range(25):
            for kind in ("snapshot", "crop", "clip"):
                uplink.send_picture(kind, picture(number))
        eventually(lambda: len(heard.payloads("snapshot")) == 25 == uplink.outbox.health.dropped["clip"])
        assert sorted(problem.split("`")[1] for problem in uplink.problems) == lines
        acl.write_text(shipped)
        broker.process.send_signal(signal.SIGHUP)
        eventually(lambda: len(heard.payloads("crop")) == 25)
        uplink.send_picture("clip", EventPicture("e", 1, b"clip"))
        eventually(lambda: heard.payloads("clip") and not uplink.problems)
    assert "farwatch/cam/clip/e" in [message.topic for message in heard.messages]


def test_clips_can_be_turned_off(tmp_path, broker, heard):
    with linked(tmp_path, broker.url, {"clips": False}) as uplink:
        uplink.send_picture("clip", picture(1, b"clip"))
        assert not uplink.waiting


@pytest.mark.parametrize(
    ("limit", "version"), [("max_packet_size", "5"), ("max_packet_size", "3.1.1"), ("message_size_limit", "5")]
)
def test_a_message_that_is_too_large_goes_in_a_shorter_form(tmp_path, limit, version):
    large = event(id="large", zones=["gate"], path=[(1000 + x, 2000) for x in range(32)])
    with (
        mosquitto(tmp_path, f"allow_anonymous true\n{limit} 512") as broker,
        Subscriber(broker) as heard,
        linked(tmp_path, broker.url, {"version": version}) as uplink,
    ):
        uplink.send([large, event(id="wordy", zones=["x" * 60] * 5), event(id="small")])
        eventually(lambda: "small" in [got["id"] for got in heard.json("event")])
        eventually(lambda: not uplink.waiting and uplink.outbox.is_stored)
        assert not any(uplink.outbox.health.dropped.values())
    short, shorter, whole = heard.json("event")
    assert (short["short"], short["zones"], shorter["id"], "short" in whole) == (True, ["gate"], "wordy", False)
    assert EventMessage.model_validate(short).box == EventMessage.model_validate(shorter).box == large.box


def test_what_still_does_not_fit_is_set_aside_and_reported(tmp_path):
    with (
        mosquitto(tmp_path, "allow_anonymous true\nmax_packet_size 400") as broker,
        Subscriber(broker) as heard,
        linked(tmp_path, broker.url) as uplink,
    ):
        uplink.send([event(id="x" * 128, event="e" * 128), event(id="next")])
        assert eventually(lambda: heard.json("event"))[0]["id"] == "next"
        eventually(lambda: not uplink.waiting and uplink.outbox.is_stored)  # another thread counts what is dropped
        assert (uplink.outbox.health.dropped["start"], "set aside" in uplink.problems[0]) == (1, True)


def test_two_devices_with_one_id_say_so_and_one_that_merely_reconnects_does_not(tmp_path, broker, heard, monkeypatch):
    monkeypatch.setattr("farwatch.edge.delivery.link._STEADY_S", 0)  # or each missed round would double the pauses

    def report(*uplinks):
        for uplink in uplinks:
            report_health(uplink)
        return all("device.id" in str(uplink.problems) for uplink in uplinks)

    heard.publish("farwatch/cam/health", b"of an earlier run", retain=True)
    with Link(broker) as link, linked(tmp_path / "one", link.url) as one:
        for count in range(1, 4):
            eventually(lambda count=count: heard.payloads("availability").count(b"online") >= count and one._link.hears)
            assert not report(one)
            link.cut_unnoticed()
        with linked(tmp_path / "two", broker.url) as two:
            eventually(lambda: report(one, two))


def test_a_bug_in_the_picture_thread_is_reported_and_does_not_end_it(tmp_path, broker, heard, monkeypatch):
    with linked(tmp_path, broker.url) as uplink:
        with monkeypatch.context() as patch:
            patch.setattr(PictureLink, "_publish", lambda *_: 1 / 0)
            uplink.send([], pictures=[picture()])
            assert "pictures thread raised ZeroDivisionError" in eventually(lambda: uplink.problems)[0]
        assert eventually(lambda: heard.payloads("snapshot")) == [b"jpeg"]


def test_the_last_snapshot_is_retained_only_while_the_config_allows(tmp_path, broker):
    with linked(tmp_path, broker.url, {"last_snapshot": True}) as uplink:
        uplink.send([], pictures=[picture()])
        eventually(lambda: not uplink.waiting)
    assert retained(broker, "last_snapshot") == [b"jpeg"]
    with linked(tmp_path, broker.url):
        eventually(lambda: retained(broker, "last_snapshot") == [])


def test_a_refused_login_and_an_acl_denial_are_named_and_the_event_is_kept(tmp_path):
    passwords, acl, secret = tmp_path / "passwords", tmp_path / "acl", tmp_path / "secret"
    tool = needs.program("mosquitto_passwd", "apt-get install mosquitto")
    subprocess.run([tool, "-b", "-c", passwords, "me", "right"], check=True)
    acl.write_text("user me\ntopic read #\ntopic farwatch/cam/availability\n")
    secret.write_text("hunter2")
    with (
        mosquitto(tmp_path, f"password_file {passwords}\nacl_file {acl}") as broker,
        Subscriber(broker, ("me", "right")) as heard,
        linked(tmp_path, broker.url, {"username": "me", "password_file": secret}) as uplink,
    ):
        uplink.send([event(id="m1"), event(id="m2")])
        assert eventually(lambda: uplink.fault) == f"{broker.url} refused the login: Not authorized"
        secret.write_text("right")
        assert "refused farwatch/cam/event: Not authorized" in eventually(lambda: uplink.problems)[0]
        assert uplink.outbox.depth("events") == 2
        acl.write_text("user me\ntopic #\n")
        broker.process.send_signal(signal.SIGHUP)
        eventually(lambda: len(heard.json("event")) == 2 and not uplink.problems)
        assert [got["id"] for got in heard.json("event")] == ["m1", "m2"]


def test_tls_verifies_the_broker_and_presents_a_client_certificate(tmp_path):
    for name in ("broker", "device"):
        self_signed(tmp_path, name)
    listener = f"certfile {tmp_path}/broker.pem\nkeyfile {tmp_path}/broker.key\ncafile {tmp_path}/device.pem"
    trust = {"ca_file": tmp_path / "broker.pem"}
    identity = {"cert_file": tmp_path / "device.pem", "key_file": tmp_path / "device.key"}
    with mosquitto(tmp_path, f"{listener}\nrequire_certificate true\nuse_identity_as_username true") as broker:
        secure = broker.url.replace("mqtt:", "mqtts:")
        for url, settings, fault in [
            (secure, identity, "is not trusted: self"),
            (secure.replace("127.0.0.1", "localhost"), trust | identity, "is not trusted: Hostname mismatch"),
            (secure, trust, "client certificate"),
            (broker.url, {}, "may want TLS"),
        ]:
            with linked(tmp_path, url, settings) as uplink:
                assert fault in eventually(lambda: uplink.fault)
        for authority in (trust, {"ca_pem": trust["ca_file"].read_text()}):
            with linked(tmp_path, secure, authority | identity) as uplink:
                uplink.send([event()])
                eventually(lambda: not uplink.waiting)


def command(name, armed=False, expires_in_s=60, **more):
    expires = datetime.now(timezone.utc) + timedelta(seconds=expires_in_s)
    return json.dumps({"id": name, "armed": armed, "expires": expires.isoformat()} | more)


def ask(uplink, heard, payload):
    """Repeat a command until the device, which may still be subscribing, has replied."""
    name = json.loads(payload)["id"]
    eventually(lambda: heard.publish("farwatch/cam/command/arm", payload) or uplink.arming.save() or heard.json(name))
    return heard.json(name)[0]


def test_disarming_needs_permission_and_a_fresh_command_and_outlasts_a_restart(tmp_path, broker, heard):
    allowed = {"commands": {"allow_disarm": True}}
    heard.publish("farwatch/cam/command/arm", command("stale"), retain=True)
    with linked(tmp_path, broker.url, **allowed) as uplink:
        assert "expired" in ask(uplink, heard, command("late", expires_in_s=-1))["error"]
        for junk in (b"\xff", b"[]", command("a/b"), command("text", armed="no")):
            heard.publish("farwatch/cam/command/arm", junk)
        ask(uplink, heard, command("sync", expires_in_s=-1))
        assert uplink.arming.armed
        assert ask(uplink, heard, command("off"))["ok"]
    with linked(tmp_path, broker.url, **allowed) as uplink:
        assert not uplink.arming.armed
    with linked(tmp_path, broker.url) as uplink:
        assert "allow_disarm" in ask(uplink, heard, command("again"))["error"]
        assert uplink.arming.armed
    assert [reply["id"] for reply in heard.json("reply")] == ["late", "sync", "off", "again"]


def test_disarming_holds_at_once_and_is_stored_and_answered_only_by_whoever_calls_save(tmp_path, broker, heard):
    with linked(tmp_path, broker.url, commands={"allow_disarm": True}) as uplink:
        eventually(lambda: heard.publish("farwatch/cam/command/arm", command("off")) or not uplink.arming.armed)
        uplink.send([event()])
        eventually(lambda: heard.json("event"))
        assert (heard.json("off"), Arming(tmp_path).armed) == ([], True)
        uplink.arming.save()
        assert (eventually(lambda: heard.json("off"))[0]["ok"], Arming(tmp_path).armed) == (True, False)


def test_a_camera_that_is_disarmed_for_a_time_arms_itself_whatever_its_clock_does(tmp_path, broker, heard, monkeypatch):
    with linked(tmp_path, broker.url, commands={"allow_disarm": True}) as uplink:
        assert "for_s goes with" in ask(uplink, heard, command("odd", armed=True, for_s=1))["error"]
        assert ask(uplink, heard, command("brief", for_s=0.2))["ok"]
        eventually(lambda: uplink.arming.armed and not uplink.arming.until)
        assert ask(uplink, heard, command("long", for_s=3600))["ok"]
        assert abs((Arming(tmp_path).until - uplink.arming.until).total_seconds()) < 2
    now = time.time()
    for shift_s, armed in [(1800, False), (3700, True), (-86400, True)]:
        monkeypatch.setattr(time, "time", lambda shift_s=shift_s: now + shift_s)
        assert Arming(tmp_path).armed == armed


def test_home_assistant_gets_a_sensor_for_each_zone_and_a_working_switch(tmp_path, broker, heard):
    odd = "Bob's {{ 1/0 }} gate/#🙂"
    tables = {"home_assistant": {"discovery": True}, "commands": {"allow_disarm": True}}
    zones = {odd: SQUARE, "yard": SQUARE, "road": SQUARE | {"ignore": True}}
    with linked(tmp_path, broker.url, zones=zones, **tables) as uplink:
        entities = {e["name"]: e for e in eventually(lambda: heard.json("config"))[0]["components"].values()}

        def motion_after(message):
            count = len(eventually(lambda: heard.json("motion")))
            uplink.send([message])
            state = eventually(lambda: heard.json("motion")[count:])[0]
            sensors = (entity for entity in entities.values() if entity["platform"] == "binary_sensor")
            return {e["name"]: jinja2.Template(e["value_template"]).render(value_json=state) for e in sensors}

        uplink.send([event(event="gust", level="possible", zones=["yard"]), event(level="possible", zones=[odd])])
        confirming = event("update", confirms=True, zones=[odd])
        assert motion_after(confirming) == {"Motion": "ON", f"{odd} motion": "ON", "yard motion": "OFF"}
        assert set(motion_after(event("end", zones=[odd])).values()) == {"OFF"}
        helpers = {"utcnow": lambda: datetime.now(timezone.utc), "timedelta": timedelta}
        ask(uplink, heard, jinja2.Template(entities["Armed"]["command_template"]).render(value="false", **helpers))
        assert not uplink.arming.armed


def test_a_backlog_waits_for_home_assistant_to_come_back_to_a_broker_that_forgot_it(tmp_path):
    with (
        mosquitto(tmp_path, "allow_anonymous true\npersistence false") as broker,
        linked(tmp_path, broker.url, home_assistant={"discovery": True}) as uplink,
    ):
        report_health(uplink)
        eventually(lambda: uplink._link.hears)
        broker.stop()
        eventually(lambda: not uplink.connected)
        uplink.send([event()], pictures=[picture()])
        broker.start()
        eventually(lambda: uplink._link.caught_up and uplink.outbox.is_stored)  # until then the event may count twice
        with Subscriber(broker) as home_assistant:
            assert uplink.waiting == 2
            home_assistant.publish("homeassistant/status", b"online")
            eventually(lambda: home_assistant.json("event") and home_assistant.payloads("snapshot"), 10)


def test_discovery_is_sent_again_after_either_side_restarts(tmp_path, broker, heard):
    discovery = {"home_assistant": {"discovery": True}}
    with linked(tmp_path, broker.url, zones={"old": SQUARE}, **discovery):
        (first,) = eventually(lambda: heard.json("config"))
        heard.publish("homeassistant/status", b"online")
        eventually(lambda: heard.json("config") == [first, first])
    (old,) = (key for key in first["components"] if key.startswith("zone_"))
    assert "armed" not in first["components"]
    with linked(tmp_path, broker.url, **discovery):
        eventually(
            lambda: {"platform": "binary_sensor"} in (sent["components"].get(old) for sent in heard.json("config"))
        )
        eventually(lambda: old not in json.loads(retained(broker, "config")[-1])["components"])
