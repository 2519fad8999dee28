"""The config, signed documents, fleet state and evidence of farwatch 0.2.0 open whole.

`version-2/` is what its daemon left after two changes of key, a config that passed and one that failed, one delivered
event, one event made during an outage, and a disarming.
"""

import json
import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from farwatch.edge.config.device import load_device
from farwatch.edge.evidence.store import EvidenceStore
from farwatch.edge.fleet.good_config import last_good
from farwatch.edge.fleet.intake import Intake
from farwatch.edge.protocol.documents import public_key_of
from farwatch.edge.protocol.events import EventPicture
from farwatch.tools.synthetic.walk import walk
from support.broker import eventually
from support.daemon import running
from support.fleet import signed
from support.video import write_video

REVOKED, TRUSTED = (Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in (1, 2))


@pytest.fixture
def site(tmp_path):
    return shutil.copytree(Path(__file__).parent / "version-2", tmp_path / "site")


def test_the_config_and_the_fleets_signed_config_are_in_force(site):
    good = last_good(load_device(site / "cam.toml"))
    config = good.device.config
    assert (good.fault, sorted(config.zones), config.events.lost_s) == (None, ["gate", "neighbour", "window"], 0.5)
    assert (config.outbox.quota_mb, config.evidence.quota_mb, config.zones["window"].privacy) == (50, 100, True)


def test_an_upgraded_daemon_knows_its_revisions_and_which_key_was_revoked(site, broker, heard):
    (site / "cam.toml").write_text((site / "cam.toml").read_text().replace("mqtt://broker", broker.url))
    write_video(site / "walk.mkv", walk(20, range(0)), fps=20)
    stored = json.loads((site / "state/fleet.json").read_text())
    heard.publish("farwatch/cam/config/keys", stored["key_changes"][-1], retain=True)
    heard.publish("farwatch/cam/config/desired", signed(REVOKED, 9), retain=True)
    with running(site / "cam.toml"):
        report = eventually(lambda: next((each for each in heard.json("reported") if each["refused"]), None), 120)
    assert (report["revision"], report["document"], report["failed"]) == (3, stored["good"], stored["failed"])
    assert (report["highest_revision"], report["keys_revision"], report["keys_refused"]) == (4, 2, None)
    assert (report["public_keys"], "does not trust" in report["reason"]) == ([public_key_of(TRUSTED)], True)


def test_its_revocation_outlasts_damage_from_the_first_start_on(site):
    local = load_device(site / "cam.toml")
    Intake(last_good(local))
    (site / "state/fleet.json").write_text("{")
    assert Intake(last_good(local)).public_keys == (public_key_of(TRUSTED),)


def test_the_evidence_is_taken_over_whole_and_in_its_order(site):
    folders = sorted((site / "state/evidence").iterdir())
    before = {path: path.read_bytes() for folder in folders for path in folder.iterdir()}
    store = EvidenceStore(site / "state", load_device(site / "cam.toml").config)
    store.add("snapshot", EventPicture("a" * 32, 1, bytes(50_000)), to_send=False)
    store.close()
    assert store.events() == [*(folder.name[-32:] for folder in folders), "a" * 32]
    assert (len(before), {path: path.read_bytes() for path in before}) == (6, before)
