"""What root's commands make of a state directory in which its owner may have put anything."""

import fcntl
import json
import os
import pwd
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from farwatch.edge.commands import service
from farwatch.edge.commands.card_login import exposed_secrets, move_login
from farwatch.edge.config import login
from farwatch.edge.config.device import load_device
from farwatch.edge.fleet.good_config import last_good
from farwatch.edge.fleet.intake import Intake
from farwatch.edge.fleet.ledger import Keyring, Ledger
from farwatch.edge.protocol.documents import public_key_of
from farwatch.edge.system import state
from farwatch.edge.upgrade.installer import ENVIRONMENT, InstallerState
from farwatch.tools.cli import main
from farwatch.tools.synthetic.walk import walk
from support.broker import mosquitto
from support.daemon import write_config
from support.fleet import Operator, signed
from support.video import write_video

KEY, OTHER = (Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in (1, 2))
FLEET = {"public_keys": [public_key_of(KEY)]}
NOBODY = pwd.getpwnam("nobody")


@pytest.fixture
def site():
    """Anyone may enter it, and its state directory is another user's."""
    if os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs root, to give a folder away")
    with tempfile.TemporaryDirectory() as name:
        (site := Path(name)).chmod(0o755)
        (site / "state").mkdir(mode=0o700)
        os.chown(site / "state", NOBODY.pw_uid, NOBODY.pw_gid)
        write_video(site / "a.mkv", walk(5))
        yield site


def check(config, capsys, *options):
    status = main(["check", "-c", str(config), "--seconds", "0.1", "--json", *options])
    return status, {row["check"]: row["detail"] for row in json.loads(capsys.readouterr().out)}


def store(folder, **fields):
    (folder / "state").mkdir(exist_ok=True)
    (folder / "state/fleet.json").write_text(Ledger(device="cam", **fields).model_dump_json())


@pytest.mark.parametrize("with_its_keyring", [False, True])
def test_a_stored_config_by_an_unknown_key_sends_no_login_anywhere(tmp_path, capsys, broker, with_its_keyring):
    keyring = Keyring(digest="", public_keys=[public_key_of(OTHER)], replaces=FLEET["public_keys"])
    change = signed(OTHER, 1, public_keys=[public_key_of(OTHER)]).decode()
    forged = {"keyring": keyring, "key_changes": [change]} if with_its_keyring else {}
    layer = {"mqtt": {"url": broker.url}, "source": {"url": "elsewhere.mkv", "loop": True}}
    store(tmp_path, good=signed(OTHER, 1, layer).decode(), **forged)
    config = write_config(tmp_path, write_video(tmp_path / "a.mkv", walk(5)), fleet=FLEET)
    status, found = check(config, capsys)
    assert (status, "not signed by a key that this device trusts" in found["fleet"]) == (1, True)
    assert found["broker"].startswith("none")
    assert main(["record", str(tmp_path / "out.mkv"), "-c", str(config)]) == 0


def test_root_follows_signed_key_changes_and_keeps_the_installers_revocations(tmp_path, monkeypatch):
    local = load_device(write_config(tmp_path, "picamera2://0", fleet=FLEET))
    intake = Intake(last_good(local))
    intake.offer_keys(signed(KEY, 1, public_keys=[public_key_of(KEY), public_key_of(OTHER)]))
    intake.file.store(good=signed(OTHER, 1, {"events": {"lost_s": 1}}).decode())
    assert service.verified_config(local).device.config.events.lost_s == 1

    monkeypatch.setattr(service, "SYSTEM_CONFIG_DIR", tmp_path)
    monkeypatch.setattr(service.Service, "upgrade_home", tmp_path)
    revoked = Keyring(digest="", public_keys=FLEET["public_keys"], replaces=FLEET["public_keys"])
    record = InstallerState(device="cam", keys_revision=2, keyring=revoked)
    (tmp_path / ENVIRONMENT).write_text(f"PYTHONPATH=\n# {record.model_dump_json()}\n")
    assert "not signed by a key" in service.verified_config(local).fault


@pytest.mark.parametrize("name", ["lock", "outbox.sqlite", "outbox.sqlite-journal"])
def test_a_link_in_the_folder_makes_no_file_where_only_root_could(site, capsys, broker, name):
    (site / "state" / name).symlink_to(site / "target")
    check(write_config(site, site / "a.mkv", broker.url), capsys, "--send-test")
    assert (os.geteuid(), (site / "target").exists()) == (0, False)


def test_a_link_in_the_folder_reads_no_file_that_only_root_could(site):
    store(site, good=signed(KEY, 1).decode())
    (site / "state/fleet.json").replace(site / "private")
    (site / "private").chmod(0o600)
    (site / "state/fleet.json").symlink_to(site / "private")
    good = service.verified_config(load_device(write_config(site, site / "a.mkv", fleet=FLEET)))
    assert (good.signed, "Permission denied" in good.fault) == (None, True)


def test_a_test_event_leaves_only_the_owners_files_though_the_password_is_roots(site, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(login, "CREDENTIAL_STORE", tmp_path)
    (tmp_path / "hub").write_text("p@ss/w#rd%41")
    subprocess.run(["mosquitto_passwd", "-b", "-c", site / "passwords", "me", "p@ss/w#rd%41"], check=True)
    (site / "passwords").chmod(0o644)
    with mosquitto(tmp_path, f"password_file {site}/passwords") as broker:
        config = write_config(site, site / "a.mkv", broker.url, mqtt={"username": "me", "password_credential": "hub"})
        status, found = check(config, capsys, "--send-test")
    assert (status, found["test"].startswith("the broker acknowledged")) == (0, True)
    assert {path.stat().st_uid for path in (site / "state").rglob("*")} == {NOBODY.pw_uid}


def test_root_does_not_run_the_daemon_in_anothers_folder(site, capsys):
    assert main(["run", "-c", str(write_config(site, site / "a.mkv", fleet=FLEET))]) == 2
    assert ("belongs to another user" in capsys.readouterr().err, [*(site / "state").iterdir()]) == (True, [])


def test_a_lock_without_a_process_names_none_to_signal(tmp_path):
    with (tmp_path / "lock").open("w") as lock:
        fcntl.fcntl(lock, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
        assert state.holder(tmp_path) is None


def test_a_flashed_login_leaves_a_card_that_anyone_can_read_and_still_works(tmp_path, capsys):
    boot, etc, group = tmp_path / "boot", tmp_path / "etc", tmp_path.group()
    boot.mkdir()
    etc.mkdir()
    (tmp_path / "secret").write_text("hunter3")
    ann = Operator(tmp_path / "ann", capsys, "mqtt://hub")
    image = write_config(etc, "rtsp://me@yard", fleet={"card_dir": str(boot / "farwatch")})
    image.write_text(image.read_text().replace("[source]", '[source]\npassword_credential = "yard"'))
    first = ["--broker", "mqtt://me:hunter2@hub", "--secret", f"yard={tmp_path}/secret"]
    for options in (first, []):  # a second flash keeps the login
        assert ann.run("flash", "--device", "cam", "--to", boot, "--revision", 1, *options) == 0
        subprocess.run(["chmod", "-R", "a+rX", boot], check=True)
        assert len(exposed_secrets(boot / "farwatch")) == (2 if options else 0)
        move_login(boot / "farwatch", etc, group)
        device = load_device(image)
        assert (device.config.mqtt.login(), device.source.login()) == (("me", "hunter2"), ("me", "hunter3"))
        files = [path for path in (*boot.rglob("*"), *etc.rglob("*")) if path.is_file()]
        assert {path.stat().st_mode & 0o777 for path in files if b"hunter" in path.read_bytes()} == {0o640}
