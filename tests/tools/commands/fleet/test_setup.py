"""`fleet broker`, and the whole path from it through real mosquitto to a flashed card."""

import contextlib
import subprocess

import pytest
import tomlkit

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection, RefusedError
from farwatch.tools.bench.loopback import HOST, free_port, wait_for_port
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.fleet.simulation import Simulation, write_device
from support import needs
from support.broker import eventually
from support.fleet import Operator


class Desk(Operator):
    """Keeps what `fleet broker` has written into the fleet file."""

    def write(self, **tables):
        if self.path.exists():
            self.tables = tomlkit.parse(self.path.read_text()).unwrap()
        super().write(**tables)


@pytest.fixture
def ann(tmp_path, capsys):
    ann = Desk(tmp_path / "ann", capsys, f"mqtts://{HOST}:{free_port()}", "ab")
    ann.folder = ann.path.with_name("broker")
    return ann


@contextlib.contextmanager
def serving(ann):
    """The set-up as it was written, but on loopback alone."""
    port, config = load_fleet(ann.path).mqtt.address[1], ann.folder / "mosquitto.conf"
    config.write_text(config.read_text().replace(f"listener {port}", f"listener {port} {HOST}"))
    program = needs.program("mosquitto", "apt-get install mosquitto")
    with subprocess.Popen([program, "-c", config], stderr=subprocess.DEVNULL) as server:
        try:
            wait_for_port(port, server)
            yield
        finally:
            server.terminate()


def connect(ann, name, on_message=lambda _: None, password_of=None):
    (password,) = ann.folder.glob(f"logins/*/{password_of or name}.password")
    login = {"username": name, "password_file": password, "ca_file": ann.folder / "ca.crt"}
    return Connection(MqttSettings(url=ann.tables["mqtt"]["url"], **login), f"test-{name}", on_message=on_message)


def may_write(link, *topics):
    return [link.publish(f"farwatch/{topic}", b"x", retain=True).result(10) is None for topic in topics]


def test_a_fleet_starts_in_one_step_and_outlasts_a_restart_of_its_broker(ann, tmp_path):
    assert ann.run("broker", "--out", ann.folder) == 0
    with serving(ann):
        assert ann.run("flash", "--device", "a", "--to", tmp_path, defaults={"events": {"lost_s": 1}}) == 0
        image = write_device(tmp_path, "image", "mqtt://nowhere.invalid", [], {"fleet": {"card_dir": "farwatch"}})
        with Simulation([image]):
            eventually(lambda: ann.ask("status")[1]["a"]["state"] == "applied")
            assert ann.results("apply", defaults={"events": {"lost_s": 2}}) == (0, {"a": "confirmed", "b": "offline"})
    with serving(ann):
        assert ann.ask("status")[1]["a"]["revision"] == 2
    card = b"".join(path.read_bytes() for path in (tmp_path / "farwatch").iterdir())
    on_card = [path.stem for path in ann.folder.glob("logins/*/*") if path.read_bytes() in card]
    assert (on_card, b"PRIVATE" in card) == (["a"], False)


def test_each_login_has_only_its_own_rights(ann):
    ann.run("broker", "--out", ann.folder, "--operator", "bob", "--relay", "pager")
    asked = ("a/event", "b/event", "a/config/desired", "a/command/resend", "a/command/arm", "a/alert")
    with serving(ann):
        for name, rights in {
            "a": "100000",
            "b": "010000",
            "bob": "001111",
            "hub": "000101",
            "pager": "000101",
            "homeassistant": "000010",
        }.items():
            with connect(ann, name) as link:
                assert may_write(link, *asked) == [right == "1" for right in rights], name
        heard = []
        with connect(ann, "b", lambda message: heard.append(message.topic)) as link:
            link.await_answer(link.subscribe("#", "farwatch/a/event", "farwatch/+/config/desired"), "subscriptions")
            may_write(link, "b/health")
            eventually(lambda: "farwatch/b/health" in heard)
        assert set(heard) == {"farwatch/b/event", "farwatch/b/health"}
        with pytest.raises(RefusedError, match="refused the login"):
            connect(ann, "a", password_of="b")
        with pytest.raises(RefusedError, match="refused the login"):
            Connection(MqttSettings(url=ann.tables["mqtt"]["url"], ca_file=ann.folder / "ca.crt"), "anonymous")


def test_running_it_again_adds_devices_and_changes_no_password(ann, tmp_path):
    def secrets():
        return {
            path: path.read_bytes() for path in ann.folder.rglob("*") if path.suffix in (".password", ".key", ".crt")
        }

    (tmp_path / "mine").write_bytes(b"hunter2\r\n")
    mqtt = ann.tables["mqtt"] | {"username": "ann", "password_file": str(tmp_path / "mine")}
    ann.run("broker", "--out", ann.folder, "--operator", "bob", mqtt=mqtt)
    before = secrets()
    assert (ann.run("flash", "--device", "c", "--to", tmp_path, devices={"a": {}, "c": {}}), "again" in ann.err) == (
        2,
        True,
    )
    assert (ann.run("broker", "--out", ann.folder), "New logins: c." in ann.out) == (0, True)
    assert secrets().items() > before.items()
    assert {path.stat().st_mode & 0o777 for path in secrets() if path.suffix != ".crt"} == {0o600}
    ann.run("broker", "--out", ann.folder, "--host", "hub.example.org")
    assert {path.name for path, _ in before.items() - secrets().items()} == {"broker.crt", "broker.key"}
    with serving(ann), connect(ann, "bob"), connect(ann, "c"):
        assert ann.run("status") == 0


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"mqtt": {"url": "mqtt://hub"}}, "mqtts://"),
        ({"devices": {"notify": {}}}, "different names"),
        ({"devices": {"gate": {}, "Gate": {}}}, "different names"),
    ],
)
def test_a_fleet_that_cannot_be_kept_apart_is_refused(ann, tables, cause):
    assert (ann.run("broker", "--out", ann.folder, **tables), cause in ann.err, ann.folder.exists()) == (2, True, False)
