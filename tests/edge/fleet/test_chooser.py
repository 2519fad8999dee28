"""The device's decisions, on a clock that the test turns. tests/tools/fleet/test_daemons.py has the real parts."""

import os
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.config.device import load_device
from farwatch.edge.errors import InputError
from farwatch.edge.fleet import chooser as chooser_module
from farwatch.edge.fleet import probation
from farwatch.edge.fleet.good_config import last_good, upcoming
from farwatch.edge.fleet.intake import Intake
from farwatch.edge.fleet.probation import Vitals, WatchStatus
from farwatch.edge.protocol.documents import ConfigDocument, public_key_of, unseal
from support.daemon import write_config
from support.fleet import refused_documents, signed

KEY, OTHER = (Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in (1, 2))
BOTH = [public_key_of(KEY), public_key_of(OTHER)]
WELL = Vitals(WatchStatus(10, 10, "watching"), reaches_broker=True, hears_broker=True)
UNLINKED = Vitals(WELL.status, broker_fault="cannot reach it")
MOVED = {"mqtt": {"url": "mqtt://elsewhere"}}


def lost_after(seconds):
    return {"events": {"lost_s": seconds}}


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(probation, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.fixture
def boot(tmp_path):
    def boot(keys=BOTH[:1], **tables):
        tables = {"fleet": {"public_keys": keys, "card_dir": "card"}} | tables
        return Intake(last_good(load_device(write_config(tmp_path, "picamera2://0", "mqtt://hub", **tables))))

    return boot


def seeing(state="watching", reason=None, flooded=False, frames=10, vitals=WELL):
    return vitals._replace(status=WatchStatus(frames, frames, state, reason, flooded))


def hold(intake, vitals=WELL):
    """The same sight for ten more frames."""
    intake.chooser.tick(vitals)
    intake.chooser.tick(vitals._replace(status=vitals.status._replace(frames=20, stream_s=20)))


def begin(intake, payload=None, before=WELL):
    if payload:
        intake.offer(payload)
    assert intake.chooser.tick(before)
    intake.chooser.started(0)
    return intake


def take(intake, payload=None):
    hold(begin(intake, payload))
    return intake


def shown(intake):
    report = intake.report()
    return report.state, report.revision, intake.chooser.in_force.config.events.lost_s


def test_a_config_passes_once_frames_flow_and_the_broker_is_reached_and_outlasts_a_restart(boot):
    intake = begin(boot(events={"lost_s": 9, "still_s": 30}), payload := signed(KEY, 1, lost_after(1)))
    for lacking in (seeing("learning"), seeing("no_signal", "gone"), UNLINKED):
        hold(intake, lacking)
        assert shown(intake) == ("probation", 1, 1)
    hold(intake)
    intake = boot(events={"lost_s": 9, "still_s": 30})
    intake.offer(payload)
    assert (shown(intake), intake.chooser.in_force.config.events.still_s) == (("applied", 1, 1), 30)


def test_a_signed_config_with_keys_of_the_old_event_rules_is_taken_and_outlasts_a_restart(boot):
    take(
        boot(), signed(KEY, 1, {"events": {"lost_s": 1, "min_steadiness": 0.5, "follow_share": 1, "min_sharpness": 0}})
    )
    assert shown(boot()) == ("applied", 1, 1)


def test_each_kind_of_bad_document_is_refused_with_its_reason_and_changes_nothing(boot, tmp_path):
    intake = take(boot(), signed(KEY, 5, lost_after(1)))
    stored = (tmp_path / "state/fleet.json").read_bytes()
    for payload, reason in refused_documents(KEY, OTHER, 5):
        intake.offer(payload)
        intake.chooser.tick(WELL)
        assert shown(intake) == ("refused", 5, 1)
        assert reason in intake.report().reason
    assert (tmp_path / "state/fleet.json").read_bytes() == stored


def test_a_device_with_no_key_takes_nothing(boot):
    intake = boot(keys=[])
    intake.offer(signed(KEY, 1))
    intake.offer_keys(signed(KEY, 1, public_keys=BOTH))
    assert all("no public key" in r.reason for r in (intake.report().refused, intake.report().keys_refused))


@given(st.data())
def test_no_change_to_a_byte_gives_another_document(data):
    payload = signed(KEY, 1, lost_after(1), time="2026-01-01T00:00:00Z")
    at = data.draw(st.integers(0, len(payload)))
    changed = payload[:at] + data.draw(st.binary(max_size=2)) + payload[at + data.draw(st.integers(0, 2)) :]
    try:
        document = unseal(changed, ConfigDocument, "cam", BOTH).document
    except InputError:
        return
    assert document == unseal(payload, ConfigDocument, "cam").document


def test_a_config_without_frames_is_rolled_back_and_never_tried_again(boot, clock):
    intake = begin(take(boot(), signed(KEY, 1, lost_after(1))), bad := signed(KEY, 2, lost_after(2)))
    clock.now += 60
    intake.chooser.tick(seeing("no_signal", "no such camera", frames=0))
    for same in (intake, boot()):
        same.offer(bad)
        same.chooser.tick(WELL)
        assert shown(same) == ("rolled_back", 1, 1)
        assert same.report().reason == "no frames flowed within 60 s: no such camera"
    assert take(intake, signed(KEY, 3, lost_after(2))).report().failed is None


NIGHT, FOG, FLOOD = seeing("degraded", "night"), seeing("degraded", "fog"), seeing("degraded", "storm", flooded=True)
BLIND, NO_SIGNAL = seeing("blind", "dazzled"), seeing("no_signal", "unplugged")


@pytest.mark.parametrize(
    ("before", "after", "loss"),
    [
        (WELL, NIGHT, "degraded (night)"),
        (WELL, FLOOD, "flooded"),
        (FLOOD, seeing("degraded", "partly_covered"), "partly_covered"),
        (WELL, BLIND, "blind (dazzled)"),
        (NIGHT, BLIND, "blind (dazzled)"),
        (NIGHT, seeing("degraded", "night", flooded=True), "flooded"),
        *[(same, same, None) for same in (NIGHT, FOG, FLOOD, BLIND)],
        (FOG, NIGHT, None),
        (NO_SIGNAL, NIGHT, None),
    ],
)
def test_a_config_must_see_no_worse_than_before(boot, clock, before, after, loss):
    intake = begin(boot(), signed(KEY, 1, lost_after(1)), before)
    intake.chooser.tick(seeing(frames=8))  # trouble takes a moment to show
    hold(intake, after)
    clock.now += 60
    intake.chooser.tick(after)
    assert intake.report().state == ("rolled_back" if loss else "applied")
    assert (loss or "None") in str(intake.report().reason)


def test_a_trial_waits_until_it_is_known_how_the_camera_sees_without_it(boot):
    (intake := boot()).offer(signed(KEY, 1, lost_after(1)))
    for early in (seeing("learning"), seeing(frames=2)):
        intake.chooser.tick(early)
        assert intake.chooser.state == "waiting"
    hold(begin(intake, before=NIGHT), NIGHT)
    assert intake.report().state == "applied"


@pytest.mark.parametrize(("learning_s", "state"), [(1000, "applied"), (2000, "rolled_back")])
def test_learning_does_not_count_against_the_limit_but_must_end(boot, clock, learning_s, state):
    intake = begin(boot(), signed(KEY, 1, lost_after(1)))
    for _ in range(0, learning_s, 50):
        clock.now += 50
        intake.chooser.tick(seeing("learning"))
    hold(intake)
    assert intake.report().state == state


@pytest.mark.parametrize(("config", "state"), [(lost_after(1), "applied"), ({"source": {"fps": 1}}, "rolled_back")])
def test_a_lost_signal_is_not_the_fault_of_a_config_that_leaves_the_source_alone(boot, clock, config, state):
    intake = begin(boot(), signed(KEY, 1, config), NO_SIGNAL)
    for _ in range(99):
        clock.now += 60
        intake.chooser.tick(NO_SIGNAL)
    hold(intake)
    assert intake.report().state == state


def test_a_card_can_bring_the_only_source(tmp_path, clock):
    (card := tmp_path / "card").mkdir()
    (card / "device.toml").write_text(f"device = {{id = 'cam', board = 'rtsp-box'}}\nfleet.public_keys = {BOTH}")
    (card / "config.json").write_bytes(signed(KEY, 1, {"source": {"url": "rtsp://yard"}}))
    (image := tmp_path / "image.toml").write_text("device.state_dir = 'state'\nfleet.card_dir = 'card'")
    good = last_good(load_device(image))
    assert upcoming(good).device.source.url == "rtsp://yard"
    intake = begin(Intake(good), before=NO_SIGNAL)
    clock.now += 600  # the camera is plugged in later
    intake.chooser.tick(NO_SIGNAL)
    hold(intake)
    assert last_good(load_device(image)).device.source.url == "rtsp://yard"


@pytest.mark.parametrize("there", [UNLINKED, WELL._replace(hears_broker=False)], ids=["absent", "write-only"])
def test_a_bad_broker_is_rolled_back_once_the_old_one_answers(boot, clock, there):
    intake = begin(boot(), signed(KEY, 1, MOVED))
    clock.now += 60
    intake.chooser.tick(there)
    assert intake.chooser.in_force.config.mqtt.url == "mqtt://hub"
    intake.chooser.tick(WELL)
    assert (intake.report().state, intake.file.ledger.left_behind) == ("rolled_back", None)


@pytest.mark.parametrize("config", [MOVED, lost_after(1)])
@pytest.mark.parametrize("link_returns", [True, False])
def test_an_outage_of_the_link_only_defers_the_trial(boot, clock, config, link_returns):
    intake = begin(boot(), signed(KEY, 1, config))
    for _ in range(2):
        clock.now += 60
        intake.chooser.tick(UNLINKED)
    assert (shown(intake)[:2], intake.chooser.in_force) == (("deferred", 0), intake.chooser.good.device)
    clock.now += 0 if link_returns else 240  # the old broker may be gone for good
    intake.chooser.tick(WELL if link_returns else UNLINKED)
    intake.chooser.started(0)
    hold(intake)
    assert shown(intake)[:2] == ("applied", 1)
    assert (boot().file.ledger.left_behind is not None) == (config is MOVED)


@pytest.mark.parametrize(("ending", "tries"), [("crash", 3), ("power cut", 5), ("clean stop", None)])
def test_an_interrupted_trial_is_repeated_within_limits(boot, monkeypatch, ending, tries):
    intake = boot()
    intake.offer(signed(KEY, 1, lost_after(1)))
    for number in range(tries or 9):
        begin(intake)
        if ending == "clean stop":
            intake.chooser.stop()
        if ending == "power cut":
            monkeypatch.setattr(chooser_module, "_boot_id", lambda number=number: f"boot {number}")
        intake = boot()
        assert intake.chooser.in_force is intake.chooser.good.device
    assert shown(intake)[:2] == ("rolled_back" if tries else "deferred", 0)


@pytest.mark.parametrize("step", range(9))
def test_a_power_cut_at_any_step_leaves_the_old_config_or_the_new(boot, monkeypatch, step):
    intake, payload, steps = (
        take(boot(), signed(KEY, 1, lost_after(1))),
        signed(KEY, 2, lost_after(2)),
        iter(range(99)),
    )

    def cut_before(action):
        def maybe(*arguments):
            if next(steps) == step:
                raise SystemExit
            return action(*arguments)

        return maybe

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", cut_before(os.fsync))
        patch.setattr("pathlib.Path.replace", cut_before(os.replace))
        with pytest.raises(SystemExit):
            take(intake, payload)
    intake = boot()
    assert shown(intake)[1:] in [(1, 1), (2, 2)]
    intake.offer(payload)
    assert shown(take(intake) if intake.report().trial else intake) == ("applied", 2, 2)


def test_a_config_that_cannot_be_stored_is_refused(boot, tmp_path):
    (tmp_path / "state").write_text("not a folder")
    intake = boot()
    intake.offer(signed(KEY, 1, lost_after(1)))
    assert (intake.report().state, "cannot be stored" in intake.report().reason) == ("refused", True)


def test_a_stored_config_that_stops_working_is_set_aside_and_can_be_replaced(boot, tmp_path):
    take(boot(), signed(KEY, 1, {"events": {"min_duration_s": 5}}))
    assert "set aside: the signed config: events" in boot(events={"still_s": 2}).report().reason
    (tmp_path / "state/fleet.json").write_text("{")
    intake = boot()
    assert (intake.report().state, "damaged" in intake.report().reason) == ("local", True)
    assert shown(take(intake, signed(KEY, 2, lost_after(2)))) == ("applied", 2, 2)


def test_keys_are_added_and_revoked_but_never_the_last(boot):
    intake = boot()
    intake.offer_keys(first := signed(KEY, 1, public_keys=BOTH))
    begin(intake, signed(KEY, 1, lost_after(1)))
    intake.offer_keys(signed(OTHER, 2, public_keys=BOTH[1:]))
    assert intake.report().failed.reason == "the key that signed it was revoked"
    intake = boot()
    for payload, reason in [
        (first, "does not trust"),
        (signed(OTHER, 2, public_keys=BOTH), "replay"),
        (signed(OTHER, 3, public_keys=[]), "last one"),
        (signed(OTHER, 3, public_keys=BOTH[:1]), "cannot revoke itself"),
        (signed(OTHER, 3, public_keys=BOTH, device="other"), "another device"),
        (signed(OTHER, 3), "malformed"),
    ]:
        intake.offer_keys(payload)
        assert (reason in intake.report().keys_refused.reason, intake.public_keys) == (True, (BOTH[1],))
    assert boot(keys=BOTH).public_keys == tuple(BOTH), "an edit on the device has the last word"


@pytest.mark.parametrize("damage", [b"{", None, b'{"device": "cam"}'])
def test_a_key_stays_revoked_when_the_ledger_is_damaged_lost_or_older(boot, tmp_path, damage):
    (tmp_path / "card").mkdir()
    (tmp_path / "card/device.toml").write_text("")
    (tmp_path / "card/config.json").write_bytes(signed(KEY, 1))
    boot(keys=BOTH).offer_keys(signed(OTHER, 1, public_keys=BOTH[1:]))
    ledger = tmp_path / "state/fleet.json"
    ledger.unlink() if damage is None else ledger.write_bytes(damage)
    intake = boot(keys=BOTH)
    intake.offer(signed(KEY, 2, lost_after(1)))
    assert (intake.public_keys, "does not trust" in intake.report().reason) == ((BOTH[1],), True)
    assert shown(take(intake, signed(OTHER, 2, lost_after(2)))) == ("applied", 2, 2)

    for name in ("fleet.json", "fleet-keys.json"):
        (tmp_path / "state" / name).write_text("{")
    assert (boot(keys=BOTH).public_keys, "trusts none" in boot(keys=BOTH).problem) == ((), True)
    (tmp_path / "card/config.json").write_bytes(signed(OTHER, 3))
    assert boot(keys=BOTH).public_keys == tuple(BOTH)


def test_the_states_follow_each_other_and_only_running_has_the_new_config_in_force(boot, clock):
    intake = boot()
    chooser, seen = intake.chooser, []

    def note():
        seen.append((chooser.state, chooser.in_force.config.mqtt.url == "mqtt://elsewhere"))

    intake.offer(signed(KEY, 1, MOVED))
    note()
    chooser.tick(WELL)
    note()
    chooser.started(0)
    note()
    clock.now += 60
    chooser.tick(UNLINKED)
    note()
    chooser.tick(WELL)
    note()
    assert [state for state, _ in seen] == ["waiting", "preparing", "running", "comparing", "settled"]
    assert [state for state, is_new in seen if is_new] == ["running"]


def test_a_card_needs_no_link_gets_the_same_checks_and_is_read_once(boot, tmp_path):
    (tmp_path / "card").mkdir()
    (tmp_path / "card/device.toml").write_text("")
    (tmp_path / "card/config.json").write_bytes(signed(OTHER, 1, lost_after(1)))
    assert boot().report().state == "refused"
    (tmp_path / "card/config.json").write_bytes(signed(KEY, 1, lost_after(1)))
    intake = boot()
    intake.chooser.tick(UNLINKED)
    intake.chooser.started(0)
    hold(intake, UNLINKED)
    assert shown(intake) == ("applied", 1, 1)
    take(intake, signed(KEY, 2, lost_after(2)))
    assert shown(boot()) == ("applied", 2, 2)


def test_a_secret_is_found_by_name_and_none_is_reported(boot, tmp_path):
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/hub").write_text("hunter2")
    local = {
        "source": {"url": "http://me:hunter2@cam/video?pwd=hunter2"},
        "mqtt": {"url": "mqtt://me:hunter2@hub", "password_file": "old"},
        "hook": {"command": ["curl", "-u", "me:hunter2"]},
    }
    intake = take(boot(**local), signed(KEY, 1, {"mqtt": {"password_credential": "hub"}}))
    assert intake.chooser.in_force.config.mqtt.login() == ("me", "hunter2")
    assert "hunter2" not in intake.report().model_dump_json()
