"""The operator's commands, against real mosquitto and simulated devices."""

import contextlib
import json
import subprocess
from importlib.resources import files

import pytest
import tomlkit

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.device import load_device
from farwatch.edge.delivery.broker import Connection
from farwatch.tools.cli import main
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.fleet.issuing import Issuer
from farwatch.tools.fleet.keys import load_key
from farwatch.tools.fleet.rollout import Rollout
from farwatch.tools.fleet.simulation import Simulation, write_device
from farwatch.tools.fleet.survey import Survey
from support import needs
from support.broker import eventually, mosquitto
from support.fleet import Operator, caught_up, public_key_of, signed

BLIND = {"source": {"url": "picamera2://9"}}


def lost_after(seconds):
    return {"events": {"lost_s": seconds}}


@pytest.fixture
def ann(tmp_path, capsys, broker):
    return Operator(tmp_path / "ann", capsys, broker.url, "abcd")


@pytest.fixture
def bob(tmp_path, capsys, broker):
    return Operator(tmp_path / "bob", capsys, broker.url, "abcd")


@pytest.fixture
def online(tmp_path, broker, ann, heard):
    @contextlib.contextmanager
    def online(names, keys=None, probation_s=20):
        count, more = len(caught_up(heard).payloads("reported")), {"fleet": {"probation_s": probation_s}}
        with Simulation(
            write_device(tmp_path, n, broker.url, keys or [ann.public_key], more) for n in names
        ) as running:
            eventually(lambda: len({report["device"] for report in heard.json("reported")[count:]}) == len(names))
            yield running.devices

    return online


def sent(heard):
    topics = [message.topic for message in caught_up(heard).messages]
    return "".join(topic.split("/")[1] for topic in topics if topic.endswith("desired"))


def lost_s(devices):
    return [device.camera.config.events.lost_s for device in devices.values()]


def test_keygen_prints_only_the_public_key_and_replaces_no_file(tmp_path, capsys):
    assert main(["fleet", "keygen", "--out", str(key := tmp_path / "key")]) == 0
    assert main(["fleet", "keygen", "--out", str(key)]) == 2
    assert (capsys.readouterr().out, key.stat().st_mode & 0o777) == (public_key_of(load_key(key)) + "\n", 0o600)


def test_a_change_goes_to_the_canary_first_an_offline_device_last_and_only_once(ann, online, heard):
    heard.publish("farwatch/d/availability", b"offline", retain=True)
    heard.publish("farwatch/d/health", b'{"state": "watching"}', retain=True)
    with online("abc") as devices:
        status, results = ann.results(
            "apply", "-m", "wind", "--author", "ann", defaults=lost_after(1), rollout={"canaries": ["c"]}
        )
        assert (status, results) == (0, dict.fromkeys("abc", "confirmed") | {"d": "offline"})
        assert (sent(heard), lost_s(devices)) == ("cabd", [1, 1, 1])
        assert (ann.run("apply"), ann.out) == (0, "d: offline, revision 1: it gets this when it returns\n1 offline\n")
        rows = ann.ask(
            "status", groups={"g": lost_after(2)}, devices={"a": {}, "b": {"groups": ["g"]}, "c": {}, "d": {}}
        )[1]
    assert [row["drift"] for row in rows.values()] == ["none", "differs", "none", "pending"]
    assert (rows["d"]["availability"], rows["d"]["health"]) == ("offline", None)
    assert rows["a"].items() >= {"availability": "online", "revision": 1, "author": "ann", "note": "wind"}.items()
    assert (ann.run("plan", "--group", "g"), ann.out) == (
        0,
        "b: to send\n  events.lost_s: 1 -> 2  (groups.g)\n\n1 to send\n",
    )
    with online("d") as devices:
        eventually(lambda: heard.json("reported")[-1]["state"] == "applied")
        assert (sent(heard), lost_s(devices)) == ("cabd", [1])


def test_an_id_that_the_broker_has_never_seen_is_pointed_out(ann):
    status, rows = ann.ask("apply", defaults=lost_after(1))
    assert (status, rows["a"]["detail"].partition(";")[0]) == (0, "the broker knows no device with this id")


def test_a_user_without_a_name_is_asked_for_one(ann, monkeypatch):
    monkeypatch.setattr("getpass.getuser", lambda: {}["uid not found"])
    assert (ann.run("apply"), "give --author" in ann.err, ann.run("apply", "--author", "ci")) == (2, True, 0)


def test_a_mistake_sends_nothing(ann, heard):
    assert ann.run("apply", defaults=lost_after(1), devices={"a": {}, "b": lost_after(-1)}) == 2
    assert ("device b: events.lost_s" in ann.err, len(ann.err.splitlines()), sent(heard)) == (True, 1, "")


def test_a_failed_canary_halts_the_rollout_and_the_config_then_needs_force(ann, online, heard):
    with online("abc", probation_s=0.3):
        status, rows = ann.ask("apply", defaults=BLIND)
        assert (status, [row["result"] for row in rows.values()]) == (1, ["failed"] + 3 * ["not sent"])
        assert rows["a"]["detail"] == "rolled back: no frames flowed within 0.3 s: no such camera"
        assert (ann.run("apply"), "--force" in ann.err, sent(heard)) == (1, True, "a")
        assert (ann.ask("apply", "--force")[1]["a"]["revision"], sent(heard)) == (2, "aa")
        assert (ann.run("apply", "--skip", "a"), sent(heard)) == (1, "aab")


def test_a_camera_without_a_signal_is_no_canary_and_halts_nothing(ann, online, heard, broker, tmp_path):
    for name, state in {"a": "no_signal", "b": "blind", "c": "watching"}.items():
        heard.publish(f"farwatch/{name}/health", json.dumps({"state": state}), retain=True)
    dark = write_device(tmp_path, "a", broker.url, [ann.public_key], BLIND | {"fleet": {"probation_s": 0.2}})
    with online("bc"), Simulation([dark]):
        eventually(lambda: "a" in {report["device"] for report in heard.json("reported")})
        for seconds in (1, 2):
            results = ann.results("apply", defaults=lost_after(seconds))
            assert results == (1, {"a": "deferred", "b": "confirmed", "c": "confirmed", "d": "offline"})
    assert sent(heard) == 2 * "cbda"


def test_plan_fails_when_the_broker_is_down(ann, broker):
    broker.stop()
    assert (ann.run("plan"), ann.out, "--offline" in ann.err, ann.run("plan", "--offline")) == (1, "", True, 0)


def test_status_shows_a_disarmed_camera_and_when_an_offline_one_was_last_heard(ann, heard):
    health = {"state": "watching", "time": "2027-01-01T08:00:00+01:00", "time_trusted": True}
    for name, availability, more in [
        ("a", "online", {"armed": False, "disarmed_until": "2027-01-01T09:00:00Z"}),
        ("b", "offline", {}),
    ]:
        heard.publish(f"farwatch/{name}/availability", availability, retain=True)
        heard.publish(f"farwatch/{name}/health", json.dumps(health | more), retain=True)
    ann.run("status")
    assert "disarmed until 2027-01-01T09:00:00Z; watching" in ann.out
    assert (ann.out.count("last heard"), "offline, last heard 2027-01-01T07:00:00Z " in ann.out) == (1, True)


def test_a_device_that_says_nothing_fails_the_rollout(ann, heard):
    heard.publish("farwatch/b/availability", b"online", retain=True)
    status, rows = ann.ask("apply", "--timeout", 0.2, defaults=lost_after(1))
    assert (status, rows["b"]["detail"]) == (1, "no confirmation within 0.2 s: it has not answered")


def test_another_operator_rolls_back_the_last_change_and_no_more(ann, bob, online, heard):
    with online("abc", [ann.public_key, bob.public_key]) as devices:
        ann.run("apply", defaults=lost_after(1))
        ann.run("apply", "--device", "a", defaults=lost_after(2))  # as if it had been interrupted
        assert ann.ask("apply", "--device", "b", "--device", "d")[1]["b"]["revision"] == 2
        assert (bob.run("rollback"), "list it in rollout.public_keys" in bob.err) == (2, True)
        assert (
            bob.results("rollback", "--device", "a", rollout={"public_keys": [ann.public_key, bob.public_key]})[0] == 0
        )
        assert (bob.results("rollback"), lost_s(devices)) == ((0, {"b": "confirmed", "d": "offline"}), [1, 1, 1])
        assert (bob.results("rollback"), sent(heard)) == ((0, {"d": "offline"}), "abcd" + "abd" + "adb")
        assert (ann.run("apply"), "was rolled back; nothing was sent" in ann.err) == (1, True)
        assert (ann.run("apply", "--force"), lost_s(devices)) == (0, [2, 2, 2])
    assert json.loads(caught_up(heard).json("desired")[-5]["document"])["config"] == lost_after(1)


def test_a_rollback_does_not_restore_a_config_that_never_passed(ann, online):
    with online("a") as devices:
        ann.run("apply", defaults=lost_after(1))
        assert ann.run("apply", "--timeout", 0.5, defaults=BLIND) == 1
        assert (ann.run("apply", defaults=lost_after(2)), ann.run("rollback"), lost_s(devices)) == (0, 0, [1])


def test_what_a_stranger_put_on_the_broker_is_never_signed(ann, bob, online, heard):
    forged = signed(bob.key, 2**53, lost_after(2), device="a", previous=lost_after(3))
    heard.publish("farwatch/a/config/desired", forged, retain=True)
    assert (ann.run("rollback"), sent(heard)) == (2, "a")
    with online("a") as devices:
        assert ann.ask("apply", "--device", "a", defaults=lost_after(1))[1]["a"]["revision"] == 1
        assert (ann.run("rollback"), devices["a"].camera.config) == (
            0,
            load_device(ann.path.parent.parent / "a.toml").config,
        )


@pytest.mark.parametrize("sees_it_coming", [True, False])
def test_of_two_operators_at_once_the_loser_is_told(ann, bob, online, sees_it_coming):
    bob.write(defaults=lost_after(2))
    fleet = load_fleet(bob.path)
    with online("a", [ann.public_key, bob.public_key]) as devices, Survey(fleet.mqtt, "abcd") as survey:
        planned = dict(survey.views)
        work = Issuer(fleet, planned, bob.key, "bob", "").apply(["a"], force=False)
        assert ann.run("apply", "--author", "ann", defaults=lost_after(1)) == 0
        survey.settle()
        (outcome,) = Rollout(fleet, survey, planned if sees_it_coming else dict(survey.views), work, None).staged()
        assert (outcome.result, lost_s(devices)) == ("failed", [1])
    assert outcome.detail.startswith("lost to another operator's change (ann, revision 1)")


def test_a_key_is_replaced_without_stranding_an_offline_device(ann, bob, online, heard):
    both = [ann.public_key, bob.public_key]
    with online("b"):
        ann.run("apply", defaults=lost_after(1), devices={"a": {}, "b": {}})
    bob.write(**ann.tables | {"rollout": {"public_keys": both[1:]}})
    with online("a"):
        assert ann.results("keys", rollout={"public_keys": both}) == (0, {"a": "confirmed", "b": "offline"})
        assert bob.results("keys") == (1, {"a": "confirmed", "b": "failed"})
        assert bob.results("apply", defaults=lost_after(2)) == (0, {"a": "confirmed", "b": "offline"})
        assert "does not trust" in ann.ask("apply", "--device", "a", defaults=lost_after(3))[1]["a"]["detail"]
    with online("b") as devices:
        eventually(lambda: heard.json("reported")[-1].items() >= {"revision": 2, "state": "applied"}.items())
        assert (lost_s(devices), bob.results("keys")) == ([2], (0, {"b": "confirmed"}))


def test_plan_warns_of_an_old_version_and_shows_no_control_code(ann, online, heard):
    with online("a"):
        report = heard.json("reported")[-1] | {"version": "0.0.1\x1b[2J"}
    del report["config"]["events"]["lost_s"]
    heard.publish("farwatch/a/config/reported", json.dumps(report), retain=True)
    for topic in ("config/reported", "config/desired", "health"):
        heard.publish(f"farwatch/b/{topic}", b"[" * 5000, retain=True)
    assert ann.run("plan", defaults=lost_after(1)) == 0
    assert "warning: it runs farwatch 0.0.1?[2J, too old for events.lost_s" in ann.out
    site = {"latitude": 0, "longitude": 0, "height_m": 9, "heading_deg": 0, "tilt_deg": -1, "fov_deg": 10}
    ann.run("plan", defaults={"site": site, "zones": {"gate": {"polygon": [[0, 0], [1, 0], [1, 1]], "min_size_m": 1}}})
    assert ("zones.gate.min_size_m: upgrade" in ann.out, "zones.gate.polygon," in ann.out) == (True, False)
    assert (ann.run("status"), "0.0.1?[2J" in ann.out) == (0, True)


def test_apply_replaces_a_retained_config_that_a_card_has_overtaken(ann, broker, heard, tmp_path):
    ann.run("apply", defaults=lost_after(1), devices={"a": {}})
    ann.run("flash", "--device", "a", "--to", tmp_path)
    with Simulation([write_device(tmp_path, "image", broker.url, [], {"fleet": {"card_dir": "farwatch"}})]):
        eventually(lambda: any(r["refused"] and r["document"] for r in heard.json("reported")))
        assert (ann.results("apply"), ann.ask("status")[1]["a"]["state"]) == ((0, {"a": "confirmed"}), "applied")
        assert (ann.run("rollback"), "only signed the config again" in ann.err) == (1, True)


def test_flash_refuses_the_signing_key_and_leaves_no_login_of_another_device(ann, tmp_path):
    (secret := tmp_path / "secret").write_text("hunter2")
    (boot := tmp_path / "boot").mkdir()
    assert (ann.run("flash", "--device", "a", "--to", boot, "--secret", f"x={ann.key_path}"), [*boot.iterdir()]) == (
        2,
        [],
    )
    ann.run("flash", "--device", "a", "--to", boot, "--password-file", secret, "--secret", f"cam={secret}")
    ann.run("flash", "--device", "a", "--to", boot)
    assert ("revision 2" in ann.out, 'password_file = "password"' in (boot / "farwatch/device.toml").read_text()) == (
        True,
        True,
    )
    assert ann.run("flash", "--device", "b", "--to", boot, mqtt={"url": "mqtt://ann:hunter2@127.0.0.1:1"}) == 0
    written = b"".join(path.read_bytes() for path in boot.rglob("*") if path.is_file())
    assert (b"hunter2" in written, b"PRIVATE" in written, ann.public_key.encode() in written) == (False, False, True)


def test_a_card_holds_the_whole_way_to_the_broker_and_no_other_fleet_setting(ann, tmp_path, caplog):
    def flashed(*options, **tables):
        assert ann.run("flash", "--device", "a", "--to", tmp_path, "--revision", 1, *options, **tables) == 0
        return tomlkit.loads((tmp_path / "farwatch/device.toml").read_text())["mqtt"]

    (secret := tmp_path / "secret").write_text("hunter2")
    authority = {"ca_pem": "-----BEGIN CERTIFICATE-----"}
    tables = {"mqtt": {"url": "mqtts://ann:pw@hub"} | authority, "defaults": {"mqtt": {"last_snapshot": True}}}
    assert (flashed(**tables), "no login" in caplog.text) == ({"url": "mqtts://hub"} | authority, True)
    assert flashed("--username", "mast", "--password-file", secret) == flashed()
    assert flashed()["username"] == "mast"


def test_under_the_shipped_acl_a_flashed_device_works_and_writes_only_its_own_topics(tmp_path, capsys):
    passwords, secret = tmp_path / "passwords", tmp_path / "secret"
    passwords.write_text("operator:pw\na:pw\n")
    subprocess.run([needs.program("mosquitto_passwd", "apt-get install mosquitto"), "-U", passwords], check=True)
    secret.write_text("pw")
    acl = files("farwatch.firmware_config") / "mosquitto.acl"
    with mosquitto(tmp_path, f"password_file {passwords}\nacl_file {acl}") as broker:
        ann = Operator(tmp_path / "ann", capsys, broker.url.replace("//", "//operator:pw@"), "a")
        assert (
            ann.run("flash", "--device", "a", "--to", tmp_path, "--password-file", secret, defaults=lost_after(1)) == 0
        )
        image = write_device(tmp_path, "image", "mqtt://nowhere.invalid", [], {"fleet": {"card_dir": "farwatch"}})
        with Simulation([image]) as running:
            eventually(lambda: ann.ask("status")[1]["a"]["state"] == "applied")
            assert (ann.results("apply"), lost_s(running.devices)) == ((0, {}), [1])
            assert ann.results("apply", defaults={"mqtt": {"keepalive_s": 30}}) == (0, {"a": "confirmed"})
        assert (ann.run("plan", mqtt={"url": broker.url}), ann.out, "refused the login" in ann.err) == (1, "", True)
        own = ["event", "notice", "health", "motion", "last_snapshot", "snapshot/e/1", "crop/e/1", "reply/1"]
        allowed = [*(f"farwatch/a/{level}" for level in own), "homeassistant/device/a/config"]
        denied = [*(topic.replace("/a/", "/b/") for topic in allowed), "farwatch/b/config/reported"]
        denied += ["farwatch/a/config/desired", "farwatch/a/config/keys", "farwatch/a/command/arm"]
        with Connection(MqttSettings(url=broker.url, username="a", password_file=secret), "test") as link:
            assert [topic for topic in allowed + denied if link.publish(topic, b"").result(10) is None] == allowed
