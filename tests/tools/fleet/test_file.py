import contextlib
from importlib.resources import files

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.config.device import load_device
from farwatch.edge.errors import InputError
from farwatch.edge.fleet.good_config import last_good
from farwatch.edge.fleet.intake import Intake
from farwatch.tools.fleet import edit_device, plan
from farwatch.tools.fleet.file import load_fleet, parse_fleet
from farwatch.tools.fleet.planning import SettingChange, plan_device
from farwatch.tools.fleet.simulation import write_device
from farwatch.tools.fleet.survey import DeviceView

EXAMPLE = (files("farwatch.firmware_config") / "fleet.toml").read_text()
TRIANGLE = [[0, 0], [1, 0], [1, 1]]


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "fleet.toml").write_bytes(text.encode())
        return tmp_path / "fleet.toml"

    return write


def test_later_layers_win_and_the_plan_names_them(write):
    path = write("""
        defaults = {board = "pi5", events = {lost_s = 1, update_s = 1, still_s = 1}}
        groups.a.events = {update_s = 2.5, still_s = 2}
        groups.b.events = {update_s = 3, still_s = 3}
        devices.gate = {groups = ["b", "a"], events = {still_s = 4}, source = {fps = 1}}
    """)
    (planned,) = plan(load_fleet(path))
    assert planned.action == "send"
    assert [change._replace(old=None) for change in planned.changes[:3]] == [
        SettingChange("events.lost_s", None, 1, "defaults"),
        SettingChange("events.still_s", None, 4, "devices.gate"),
        SettingChange("events.update_s", None, 2.5, "groups.a"),
    ]
    assert planned.changes[3] == SettingChange("source.fps", 3, 1, "devices.gate")


@pytest.mark.parametrize(
    ("local", "defaults", "own", "threshold"),
    [
        ({"threshold": 5}, {}, {"profile": "flicker"}, None),
        ({}, {"threshold": 5}, {"profile": "flicker"}, None),
        ({"threshold": 5}, {}, {"profile": "flicker", "threshold": 0.6}, 0.6),
        ({"threshold": 5}, {"profile": "flicker"}, {"profile": "far"}, 5),
        ({"profile": "flicker", "threshold": 0.6}, {"profile": "flicker"}, {"threads": 2}, 0.6),
    ],
)
def test_another_profile_drops_the_threshold_beneath_it(tmp_path, local, defaults, own, threshold):
    fleet = parse_fleet({"defaults": {"detector": defaults}, "devices": {"a": {"detector": own}}}, tmp_path)
    intake = Intake(last_good(load_device(write_device(tmp_path, "a", "mqtt://hub", [], {"detector": local}))))
    assert intake.chooser.good.local.under(fleet.device("a").layer).config.detector.threshold == threshold
    planned = plan_device(fleet, "a", DeviceView("a", report=intake.report()), everything=True)
    assert {change.key: change.new for change in planned.changes}.get("detector.threshold") == threshold


def test_the_example_reads_the_same_from_windows(write):
    devices = load_fleet(write(EXAMPLE)).devices
    assert devices["north-gate"].config().source.url == "picamera2://0"
    assert load_fleet(write("\ufeff" + EXAMPLE.replace("\n", "\r\n"))).devices == devices


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("groups.g.detector.treshold = 1", "treshold; the nearest valid key is detector.threshold (set in groups.g)"),
        ("defaults.source.fps = -1", "source.fps: Input should be greater than or equal to 0.01 (set in defaults)"),
        ("defaults.detecter = {}", "unknown key detecter"),
        ("defaults.zones.yard.ignore = true", "zones.yard.polygon is missing"),
        ("defaults.device.state_dir = '/etc'", "defaults: device.state_dir is local only"),
        ("defaults.fleet.public_keys = []", "fleet.public_keys is local only"),
        ("devices.gate.hook.command = ['sh']", "devices.gate: hook.command is local only"),
        ("defaults.mqtt.password_file = '/etc/shadow'", "mqtt.password_file is local only"),
        ("defaults.source.url = 'rtsp://me:hunter2@cam/'", "source.url holds a password"),
        ("defaults.source.url = 'http://cam/video?user=me&pwd=hunter2'", "source.url holds a password"),
        ("defaults.source.url = 'rtsp://cam/user=me_password=hunter2_channel=1'", "source.url holds a password"),
        ("defaults.board = 'pi9'", "board: there is no preset 'pi9'"),
        ("devices.gate.group = ['g']", "the nearest valid key is groups"),
    ],
)
def test_a_mistake_names_the_device_and_the_key(write, text, message):
    groups = "" if text.startswith("groups") else "groups.g = {}"
    with pytest.raises(InputError, match=r"fleet\.toml: device gate: ") as error:
        load_fleet(write(f"devices.gate.groups = ['g']\n{groups}\n{text}"))
    assert message in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("groups.masts = {}\ndevices.a.groups = ['mast']", "no group 'mast'; the nearest is masts"),
        ("devices.a.groups = 'masts'", "must be a list"),
        ("devices.'a/b' = {}", "an id has"),
        ("[device.a]", "the nearest valid key is devices"),
        ("devices.a = 1", "devices.a must be a table"),
        ("devices.a = {}\nrollout.canaries = ['b']", "no device 'b'"),
        ("devices.a = {}\nrollout.public_keys = ['abc']", "not a public key"),
        ("", "there is no device"),
    ],
)
def test_a_mistake_in_the_outline_is_named(write, text, message):
    with pytest.raises(InputError, match=message):
        load_fleet(write(text))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_edit_adds_its_lines_and_changes_no_other(write, newline):
    path = write(EXAMPLE.replace("\n", newline))
    gate = ("zones", 'Bob\'s "gate".1')
    edit_device(path, "north-gate", {("detector", "threshold"): 7.5, gate: {"polygon": TRIANGLE}})
    lines = path.read_bytes().decode().split(newline)
    assert [line for line in lines if line and line in EXAMPLE.split("\n")] == list(filter(None, EXAMPLE.split("\n")))
    config = edit_device(path, "north-gate", {("zones", "road"): None}).device("north-gate").config()
    assert (config.detector.threshold, list(config.zones)) == (7.5, [gate[1]])
    assert load_fleet(path).device("north-gate").config() == config


@pytest.mark.parametrize(
    "layout",
    [
        "[devices.a]\n[devices.b]",
        "[devices]\na = {}\nb = {}",
        "[devices.a]\ndetector = {threads = 2}\nzones.z.polygon = [[0, 0], [0, 1], [1, 1]]\n[devices.b]",
        "[devices.a]\ndetector.threads = 2\nevents.lost_s = 2\n[devices.b]",
        "[devices.a.detector]\nthreshold = 9 # by eye\n[devices.b]\n[defaults]\n[devices.a.events]\nlost_s = 2",
        "devices.a.detector.threads = 2\ndevices.b.detector.threads = 3",
    ],
)
def test_any_layout_can_be_edited(write, layout):
    path = write(layout)
    other = load_fleet(path).device("b")
    edit_device(path, "a", {("detector", "threshold"): 7.5, ("zones", "z"): {"polygon": TRIANGLE}})
    fleet = load_fleet(path)
    layer = fleet.device("a").layer
    assert (layer["detector"]["threshold"], layer["zones"], fleet.device("b")) == (
        7.5,
        {"z": {"polygon": TRIANGLE}},
        other,
    )
    assert path.read_text().count("#") == layout.count("#")


@pytest.mark.parametrize(
    ("device", "values", "message"),
    [
        ("a", {("detector", "threshold"): -1}, "device a: detector.threshold"),
        ("a", {("zones", "sky"): None}, "is set in defaults"),
        ("b", {("detector", "threads"): 1}, "no device 'b'"),
    ],
)
def test_a_bad_edit_leaves_the_file(write, device, values, message):
    path = write(text := f"defaults.zones.sky.polygon = {TRIANGLE}\n[devices.a]")
    with pytest.raises(InputError, match=message):
        edit_device(path, device, values)
    assert path.read_text() == text


KEYS = st.sampled_from(
    ["groups", "board", "source", "mqtt", "url", "zones", "detector", "device", "password_credential"]
)
LEAVES = st.integers(-9, 9) | st.floats() | st.booleans() | st.text(max_size=4) | st.dates()
TABLES = st.dictionaries(KEYS, st.recursive(LEAVES, lambda x: st.lists(x) | st.dictionaries(KEYS, x), max_leaves=5))


@given(TABLES, TABLES)
def test_any_fleet_is_planned_or_gives_an_input_error(tmp_path_factory, defaults, device):
    values = tomlkit.parse(tomlkit.dumps({"defaults": defaults, "devices": {"a": device}})).unwrap()
    with contextlib.suppress(InputError):
        assert len(plan(parse_fleet(values, tmp_path_factory.getbasetemp()))) == 1
