"""What needs no running systemd. `.ci/service-test` does the rest, under a real one."""

import subprocess
from importlib.resources import files

import pytest
import tomlkit

from farwatch.edge.commands import service
from farwatch.edge.commands.install import compose_config
from farwatch.edge.commands.service import drop_in
from farwatch.edge.config.device import device_at, load_device
from farwatch.edge.errors import InputError
from farwatch.edge.system import board
from support import needs
from support.daemon import write_config

UNITS = files("farwatch.systemd")


def compose(target, given=None, **options):
    return compose_config(target, given, **{"source": None, "broker": None, "board": None} | options)


def test_a_fresh_board_gets_its_preset_and_a_second_run_keeps_edits(tmp_path, monkeypatch):
    monkeypatch.setattr(board, "preset", lambda: "pi5")
    target = tmp_path / "farwatch.toml"
    target.write_text(edited := compose(target, broker="mqtt://hub") + "# mine\n")
    camera = load_device(target)
    assert (camera.source.url, camera.config.mqtt.url) == ("picamera2://0", "mqtt://hub")
    assert compose(target) == edited
    with pytest.raises(InputError, match=r"mqtt\.url"):
        compose(target, broker="hub")


def test_a_given_config_keeps_its_meaning_in_its_new_place(tmp_path):
    given = write_config(tmp_path, "clip.mkv", "mqtt://me@hub", mqtt={"password_file": "secret"})
    moved = tomlkit.parse(compose(tmp_path / "etc/farwatch.toml", given))
    paths = [moved["source"]["url"], moved["mqtt"]["password_file"], moved["device"]["state_dir"]]
    assert paths == [str(tmp_path / name) for name in ("clip.mkv", "secret", "state")]


def test_a_given_config_keeps_its_card_and_the_secrets_beside_it(tmp_path):
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/hub").write_text("hunter2")
    tables = {"mqtt": {"password_credential": "hub"}, "fleet": {"card_dir": "card"}}
    given, target = write_config(tmp_path, "clip.mkv", "mqtt://me@hub", **tables), tmp_path / "etc/farwatch.toml"
    moved = device_at(target, tomlkit.parse(compose(target, given)).unwrap()).config
    assert (moved.mqtt.login(), moved.fleet.card_dir) == (("me", "hunter2"), tmp_path / "card")


def test_the_sandbox_is_opened_only_for_what_the_config_names(tmp_path, monkeypatch):
    monkeypatch.setattr(service, "CREDENTIAL_STORE", tmp_path)
    tables = {"device": {"state_dir": "/data/100% mine"}, "mqtt": {"password_credential": "hub"}}
    camera = load_device(write_config(tmp_path, "jetson://0", "mqtt://me@hub", **tables))
    assert "LoadCredential" not in drop_in(camera)
    (tmp_path / "hub").touch()
    lines = drop_in(camera).splitlines()
    assert {'BindPaths="/data/100%% mine"', f"LoadCredential=hub:{tmp_path}/hub", "PrivateTmp=no"} <= set(lines)
    assert "PrivateTmp" not in drop_in(load_device(write_config(tmp_path, "picamera2://0")))


def test_the_template_differs_from_the_unit_only_by_its_instance():
    template = (UNITS / "farwatch@.service").read_text().replace("/%i.toml", "/farwatch.toml")
    assert template.replace("-%i", "").replace(" %i", "") == (UNITS / "farwatch.service").read_text()


def test_the_unit_scores_3_or_lower_for_exposure():
    analyze = needs.program("systemd-analyze", "apt-get install systemd")
    command = [analyze, "security", "--offline=true", "--threshold=30", UNITS / "farwatch.service"]
    assert subprocess.run(command, capture_output=True).returncode == 0
