import stat
from urllib.parse import quote

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.errors import InputError
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.up.folder import StateFolder
from farwatch.tools.up.sources import parse_sources, write_fleet

ZONE = "\n[devices.{}.zones.road]\npolygon = [[0, 0], [1, 0], [1, 1]]\nignore = true\n"


@pytest.fixture
def folder(tmp_path):
    return StateFolder(tmp_path)


def written(folder, *texts):
    write_fleet(folder, parse_sources(texts))
    return {name: device.layer for name, device in load_fleet(folder.fleet_file).devices.items()}


def add_zone(folder, name):
    folder.fleet_file.write_text(folder.fleet_file.read_text() + ZONE.format(name))


def test_cameras_are_named_after_their_hosts_and_files(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "back yard.mp4").touch()
    sources = ["rtsp://cam1.test/a", "rtsp://CAM1.test/b", "http://192.0.2.7/a.jpg", "back yard.mp4", "/dev/video0"]
    devices = written(folder, *sources, "gate=picamera2://0", "rtsp://operator.test/", "rtsp://[2001:db8::1]/")
    assert set(devices) == {"cam1", "cam1-2", "192-0-2-7", "back-yard", "video0", "gate", "operator-2", "2001-db8-1"}
    assert devices["back-yard"]["source"] == {"url": str(tmp_path / "back yard.mp4")}


def test_passwords_go_to_secrets_wherever_they_stand(folder):
    devices = written(folder, "rtsp://me:hunter%402@a.test/main", "http://b.test/snap?user=me&password=hunter3")
    assert devices["a"]["source"] == {"url": "rtsp://a.test/main", "username": "me", "password_credential": "a"}
    assert "hunter" not in folder.fleet_file.read_text()
    secrets = {
        path.name: (path.read_text(), stat.S_IMODE(path.stat().st_mode)) for path in folder.path.glob("secrets/*")
    }
    assert secrets == {"a": ("hunter@2\n", 0o600), "b.url": ("http://b.test/snap?user=me&password=hunter3\n", 0o600)}


@given(st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=20))
def test_any_password_is_taken_out_whole(password):
    (source,) = parse_sources([f"rtsp://me:{quote(password, safe='')}@a.test/main"])
    assert (source.url, source.password) == ("rtsp://a.test/main", password)


def test_a_camera_keeps_its_id_and_zones_in_any_order_and_with_a_new_password(folder):
    written(folder, "rtsp://me:a@nvr.test/1", "rtsp://nvr.test/2", "http://nvr.test/s?pwd=a&channel=3")
    for name in ("nvr", "nvr-3"):
        add_zone(folder, name)
    devices = written(folder, "http://nvr.test/s?pwd=b&channel=3", "rtsp://nvr.test/2", "rtsp://me:b@nvr.test/1")
    assert {name: "zones" in layer for name, layer in devices.items()} == {"nvr": True, "nvr-2": False, "nvr-3": True}
    assert devices["nvr"]["source"]["url"] == "rtsp://nvr.test/1"
    assert (folder.path / "secrets/nvr").read_text() == "b\n"
    assert "pwd=b" in (folder.path / "secrets/nvr-3.url").read_text()


def test_a_camera_that_is_left_out_lends_its_zones_to_no_other_and_gets_them_back(folder):
    written(folder, "rtsp://nvr.test/1", "rtsp://nvr.test/typo")
    add_zone(folder, "nvr")
    devices = written(folder, "rtsp://nvr.test/2")
    assert {name: "zones" in layer for name, layer in devices.items()} == {"nvr-2": False}
    assert list(tomlkit.parse(folder.removed_file.read_text())["devices"]) == ["nvr"]
    assert written(folder, "rtsp://nvr.test/2", "rtsp://nvr.test/1")["nvr"]["zones"]["road"]["ignore"]
    assert not folder.removed_file.exists()
    assert "zones" in written(folder, "nvr=rtsp://moved.test/1")["nvr"]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["rtsp://a.test/", "rtps://me:hunter2@b.test/"], "source 2: url: the URL must start with"),
        (["me:hunter2@a.test/main"], "must start with"),
        (["rtsp://me:hunter/2@a.test/"], "%2F"),
        (["rtsp://me:hunter%0A2@a.test/"], "line break"),
        (["missing.mp4"], "there is no file"),
        (["a=rtsp://a.test/", "A=rtsp://b.test/"], "the name a is taken"),
    ],
)
def test_a_bad_source_is_refused_without_its_password(texts, cause):
    with pytest.raises(InputError, match=cause) as raised:
        parse_sources(texts)
    assert "hunter" not in str(raised.value)
