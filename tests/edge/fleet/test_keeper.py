"""The device's decisions, on a clock that the test turns. tests/tools/fleet/test_daemons.py has the real parts."""

import os
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.config.camera import load_camera
from farwatch.edge.errors import InputError
from farwatch.edge.fleet import keeper as keeper_module
from farwatch.edge.fleet import probation
from farwatch.edge.fleet.documents import ConfigDocument, public_key_of, unseal
from farwatch.edge.fleet.keeper import Keeper, settle
from farwatch.edge.fleet.probation import Vitals
from support.daemon import write_config
from support.fleet import refused_documents, signed

KEY, OTHER = (Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in (1, 2))
BOTH = [public_key_of(KEY), public_key_of(OTHER)]
WELL = Vitals(10, None, reaches_broker=True, hears_broker=True)
UNLINKED = Vitals(10, broker_fault="cannot reach it")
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
        return Keeper(settle(load_camera(write_config(tmp_path, "picamera2://0", "mqtt://hub", **tables))))

    return boot


def begin(keeper, payload=None):
    if payload:
        keeper.offer(payload)
    keeper.tick(WELL._replace(frames=0))
    assert keeper.wanted is not keeper.settled.camera
    keeper.started(0)
    return keeper


def take(keeper, payload=None):
    begin(keeper, payload).tick(WELL)
    return keeper


def shown(keeper):
    report = keeper.report()
    return report.state, report.revision, keeper.wanted.config.events.lost_s


def test_a_config_passes_once_frames_flow_and_the_broker_is_reached_and_outlasts_a_restart(boot):
    keeper = begin(boot(events={"lost_s": 9, "still_s": 30}), payload := signed(KEY, 1, lost_after(1)))
    for lacking in (WELL._replace(frames=2), WELL._replace(camera_fault="gone"), UNLINKED):
        keeper.tick(lacking)
        assert shown(keeper) == ("probation", 1, 1)
    keeper.tick(WELL)
    keeper = boot(events={"lost_s": 9, "still_s": 30})
    keeper.offer(payload)
    assert (shown(keeper), keeper.wanted.config.events.still_s) == (("applied", 1, 1), 30)


def test_each_kind_of_bad_document_is_refused_with_its_reason_and_changes_nothing(boot, tmp_path):
    keeper = take(boot(), signed(KEY, 5, lost_after(1)))
    stored = (tmp_path / "state/fleet.json").read_bytes()
    for payload, reason in refused_documents(KEY, OTHER, 5):
        keeper.offer(payload)
        keeper.tick(WELL)
        assert shown(keeper) == ("refused", 5, 1)
        assert reason in keeper.report().reason
    assert (tmp_path / "state/fleet.json").read_bytes() == stored


def test_a_device_with_no_key_takes_nothing(boot):
    keeper = boot(keys=[])
    keeper.offer(signed(KEY, 1))
    keeper.offer_keys(signed(KEY, 1, public_keys=BOTH))
    assert all("no public key" in r.reason for r in (keeper.report().refused, keeper.report().keys_refused))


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
    keeper = begin(take(boot(), signed(KEY, 1, lost_after(1))), bad := signed(KEY, 2, lost_after(2)))
    clock.now += 60
    keeper.tick(WELL._replace(frames=0, camera_fault="no such camera"))
    for same in (keeper, boot()):
        same.offer(bad)
        same.tick(WELL)
        assert shown(same) == ("rolled_back", 1, 1)
        assert same.report().reason == "no frames flowed within 60 s: no such camera"
    assert take(keeper, signed(KEY, 3, lost_after(2))).report().failed is None


@pytest.mark.parametrize("there", [UNLINKED, WELL._replace(hears_broker=False)], ids=["absent", "write-only"])
def test_a_bad_broker_is_rolled_back_once_the_old_one_answers(boot, clock, there):
    keeper = begin(boot(), signed(KEY, 1, MOVED))
    clock.now += 60
    keeper.tick(there)
    assert keeper.wanted.config.mqtt.url == "mqtt://hub"
    keeper.tick(WELL)
    assert (keeper.report().state, keeper.broker_left_behind) == ("rolled_back", None)


@pytest.mark.parametrize("config", [MOVED, lost_after(1)])
@pytest.mark.parametrize("link_returns", [True, False])
def test_an_outage_of_the_link_only_defers_the_trial(boot, clock, config, link_returns):
    keeper = begin(boot(), signed(KEY, 1, config))
    for _ in range(2):
        clock.now += 60
        keeper.tick(UNLINKED)
    assert (shown(keeper)[:2], keeper.wanted) == (("deferred", 0), keeper.settled.camera)
    clock.now += 0 if link_returns else 240  # the old broker may be gone for good
    keeper.tick(WELL if link_returns else UNLINKED)
    keeper.started(0)
    keeper.tick(WELL)
    assert shown(keeper)[:2] == ("applied", 1)
    assert (boot().broker_left_behind is not None) == (config is MOVED)


@pytest.mark.parametrize(("ending", "tries"), [("crash", 3), ("power cut", 5), ("clean stop", None)])
def test_an_interrupted_trial_is_repeated_within_limits(boot, monkeypatch, ending, tries):
    keeper = boot()
    keeper.offer(signed(KEY, 1, lost_after(1)))
    for number in range(tries or 9):
        begin(keeper)
        if ending == "clean stop":
            keeper.stop()
        if ending == "power cut":
            monkeypatch.setattr(keeper_module, "_boot_id", lambda number=number: f"boot {number}")
        keeper = boot()
        assert keeper.wanted is keeper.settled.camera
    assert shown(keeper)[:2] == ("rolled_back" if tries else "deferred", 0)


@pytest.mark.parametrize("step", range(9))
def test_a_power_cut_at_any_step_leaves_the_old_config_or_the_new(boot, monkeypatch, step):
    keeper, payload, steps = take(boot(), signed(KEY, 1, lost_after(1))), signed(KEY, 2, lost_after(2)), iter(range(99))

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
            take(keeper, payload)
    keeper = boot()
    assert shown(keeper)[1:] in [(1, 1), (2, 2)]
    keeper.offer(payload)
    assert shown(take(keeper) if keeper.report().trial else keeper) == ("applied", 2, 2)


def test_a_config_that_cannot_be_stored_is_refused(boot, tmp_path):
    (tmp_path / "state").write_text("not a folder")
    keeper = boot()
    keeper.offer(signed(KEY, 1, lost_after(1)))
    assert (keeper.report().state, "cannot be stored" in keeper.report().reason) == ("refused", True)


def test_a_stored_config_that_stops_working_is_set_aside_and_can_be_replaced(boot, tmp_path):
    take(boot(), signed(KEY, 1, {"events": {"min_duration_s": 5}}))
    assert "set aside: the signed config: events" in boot(events={"still_s": 2}).report().reason
    (tmp_path / "state/fleet.json").write_text("{")
    keeper = boot()
    assert (keeper.report().state, "damaged" in keeper.report().reason) == ("local", True)
    assert shown(take(keeper, signed(KEY, 2, lost_after(2)))) == ("applied", 2, 2)


def test_keys_are_added_and_revoked_but_never_the_last(boot):
    keeper = boot()
    keeper.offer_keys(first := signed(KEY, 1, public_keys=BOTH))
    begin(keeper, signed(KEY, 1, lost_after(1)))
    keeper.offer_keys(signed(OTHER, 2, public_keys=BOTH[1:]))
    assert keeper.report().failed.reason == "the key that signed it was revoked"
    keeper = boot()
    for payload, reason in [
        (first, "does not trust"),
        (signed(OTHER, 2, public_keys=BOTH), "replay"),
        (signed(OTHER, 3, public_keys=[]), "last one"),
        (signed(OTHER, 3, public_keys=BOTH[:1]), "cannot revoke itself"),
        (signed(OTHER, 3, public_keys=BOTH, device="other"), "another device"),
        (signed(OTHER, 3), "malformed"),
    ]:
        keeper.offer_keys(payload)
        assert (reason in keeper.report().keys_refused.reason, keeper.public_keys) == (True, (BOTH[1],))
    assert boot(keys=BOTH).public_keys == tuple(BOTH), "an edit on the device has the last word"


def test_a_card_needs_no_link_gets_the_same_checks_and_is_read_once(boot, tmp_path):
    (tmp_path / "card").mkdir()
    (tmp_path / "card/device.toml").write_text("")
    (tmp_path / "card/config.json").write_bytes(signed(OTHER, 1, lost_after(1)))
    assert boot().report().state == "refused"
    (tmp_path / "card/config.json").write_bytes(signed(KEY, 1, lost_after(1)))
    keeper = boot()
    keeper.tick(UNLINKED)
    keeper.started(0)
    keeper.tick(UNLINKED)
    assert shown(keeper) == ("applied", 1, 1)
    take(keeper, signed(KEY, 2, lost_after(2)))
    assert shown(boot()) == ("applied", 2, 2)


def test_a_secret_is_found_by_name_and_none_is_reported(boot, tmp_path):
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/hub").write_text("hunter2")
    local = {
        "source": {"url": "http://me:hunter2@cam/video?pwd=hunter2"},
        "mqtt": {"url": "mqtt://me:hunter2@hub", "password_file": "old"},
        "hook": {"command": ["curl", "-u", "me:hunter2"]},
    }
    keeper = take(boot(**local), signed(KEY, 1, {"mqtt": {"password_credential": "hub"}}))
    assert keeper.wanted.config.mqtt.login() == ("me", "hunter2")
    assert "hunter2" not in keeper.report().model_dump_json()
