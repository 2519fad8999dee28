import contextlib
import subprocess
from pathlib import Path

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.config import Config, load_config
from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.device import load_device
from farwatch.edge.config.loading import validate
from farwatch.edge.config.login import public_url
from farwatch.edge.config.tables import BOARDS
from farwatch.edge.delivery.broker import Connection, RefusedError
from farwatch.edge.errors import InputError
from support import needs
from support.broker import mosquitto


@pytest.fixture
def write(tmp_path):
    def write(text, name="farwatch.toml"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def test_only_a_camera_needs_a_source(write):
    path = write('[detector]\nprofile = "flicker"\n[device]\nboard = "rtsp-box"')
    assert load_config(path).detector.profile == "flicker"
    with pytest.raises(InputError, match=r"source\.url is missing"):
        load_device(path)


def test_a_windows_file_reads_the_same_and_paths_lie_beside_it(write, tmp_path):
    text = 'schema = 1\n[source]\nurl = "clips/a.mp4"\n'
    config = load_config(write("\ufeff" + text.replace("\n", "\r\n")))
    assert config == load_config(write(text))
    assert config.source.url == str(tmp_path / "clips/a.mp4")


@pytest.mark.parametrize("board", BOARDS)
def test_the_local_file_lies_over_the_preset(write, board):
    config = load_config(write(f'device.board = "{board}"\nsource.url = "/dev/video0"\ndetector.threads = 7'))
    assert (config.source.kind, config.detector.threads) == ("v4l2", 7)
    assert config.source.fps is not None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("detector.treshold = 1", "unknown key detector.treshold; the nearest valid key is detector.threshold"),
        ('source.URL = "a"', "unknown key source.URL; the nearest valid key is source.url"),
        ("threshold = 1", "the nearest valid key is detector.threshold"),
        ("[mqqt]", "the nearest valid key is mqtt"),
        ("zones.gate.poligon = 1", "the nearest valid key is zones.gate.polygon"),
        ("[mqtt]", "mqtt.url is missing"),
        ('source = "a.mp4"', "source must be a table"),
        ('device.id = "a/b"', "device.id: give up to 64 letters, digits, _ and -"),
        ("device.state_dir = 3", "device.state_dir: give a path, in quotes"),
        ('hook.command = "ls -l"', "hook.command: give a list, in [square brackets]"),
        ('source = {url = "a", size = [1920]}', "source.size has too few values"),
        ('source = {url = "a", password_credential = "a b"}', "source.password_credential: give the name of a secret"),
        ('mqtt = {url = "mqtt://a", port = 1884}', "the host and the port go in mqtt.url"),
        ('mqtt.url = "mqtt://:secret@a"', "mqtt: a password needs a username"),
        ('device.board = "pi9"', "choose from jetson-orin, pi4, pi5, rtsp-box"),
        ("schema = 2", "schema: "),
        ("[source", "not valid TOML"),
        ('source = {url = "a", focus = "far"}', "source.focus: "),
        ('source = {url = "a", size = [99999, 99999]}', "source.size: a 99999x99999 frame is too large"),
        ('source.url = "picamera2://x"', "picamera2://0"),
        ('mqtt = {url = "mqtt://a", ca_file = "ca.pem"}', "need an mqtts:// URL"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param("zones" + ".a" * 900 + " = 1", "at most 100 deep", id="deep tables"),
        pytest.param("schema = " + "9" * 5000, "not valid TOML", id="long number"),
        pytest.param("#" * 2**21, "at most", id="long"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_cause(write, text, message):
    with pytest.raises(InputError, match=r"farwatch\.toml: ") as error:
        load_config(write(text))
    assert message in str(error.value)


@pytest.mark.parametrize("table", ["source", "mqtt"])
@pytest.mark.parametrize("start", ["rtsp://", "mqtt://", "RTSP://", "rtps://", "rtsp:/", "rtsp//", ""])
@pytest.mark.parametrize(
    "rest", ["u:hunter2@h/a", "u:a@hunter2@h", "u:hunter2/#?@h", "u:1/hunter2@h", "h/a?pwd=hunter2", "u:hunter2@[h"]
)
def test_no_password_shows_however_a_url_is_mistyped(table, start, rest):
    try:
        config = validate(Config, {table: {"url": start + rest}}, "a.toml")
        shown = repr(config) + public_url(getattr(config, table).url)
    except InputError as error:
        shown = str(error)
    assert "hunter2" not in shown


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("hunter2 \r\n", "ends with a space"),
        ("\thunter2", "begins with"),
        ("\nhunter2", "empty"),
        ('"hunter2"', "quotes"),
    ],
)
def test_a_refused_login_suggests_a_slip_in_the_password_s_file(write, tmp_path, text, doubt):
    needs.program("mosquitto_passwd", "apt-get install mosquitto")
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "passwords", "me", "hunter2"], check=True)
    with mosquitto(tmp_path, f"password_file {tmp_path / 'passwords'}") as broker:
        settings = MqttSettings(url=broker.url, username="me", password_file=write(text, "secret"))
        with pytest.raises(RefusedError, match=f"Not authorized; the password in .*secret .*{doubt}") as error:
            Connection(settings, "test")
    assert "hunter2" not in str(error.value)


def test_passwords_come_from_the_url_a_file_or_a_credential(write, tmp_path, monkeypatch):
    write("\ufeffs3 cret\r\n", "secret")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    for table in ('"mqtt://me:s3%20cret@h"', '"mqtt://me@h"\npassword_file = "secret"'):
        assert load_config(write(f"[mqtt]\nurl = {table}")).mqtt.login() == ("me", "s3 cret")
    config = load_config(write('mqtt = {url = "mqtt://h", username = "me", password_credential = "secret"}'))
    assert config.mqtt.login() == ("me", "s3 cret")


def test_each_config_gets_its_own_id_and_state(write, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "/state")
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    main, gate = (load_device(write('source.url = "a"', name)) for name in ("farwatch.toml", "north gate.toml"))
    assert gate.id == f"{main.id}-north_gate"
    assert gate.state_dir == Path("/state/farwatch", gate.id)


KEYS = st.sampled_from([*Config.model_fields, "url", "board", "size", "polygon", "state_dir", "password_file"])
LEAVES = st.integers(-9, 2**40) | st.floats() | st.booleans() | st.text(max_size=9)


@given(st.dictionaries(KEYS, st.recursive(LEAVES, lambda x: st.lists(x) | st.dictionaries(KEYS, x), max_leaves=6)))
def test_any_document_loads_or_gives_an_input_error(tmp_path_factory, document):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_text(tomlkit.dumps(document))
    with contextlib.suppress(InputError):
        assert isinstance(load_config(path), Config)
