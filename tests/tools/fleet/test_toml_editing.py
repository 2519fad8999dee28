import json
import re

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from farwatch.edge.config import Config
from farwatch.edge.config.loading import load_config
from farwatch.tools.commands.calibrate import _write
from farwatch.tools.fleet import edit_device
from farwatch.tools.fleet.editing import DeviceEditor
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.fleet.toml_editing import StaleFileError, TomlFile

TRIANGLE, SQUARE = [[0, 0], [1, 0], [1, 1]], [[0, 0], [1, 0], [1, 1], [0, 0.5]]
ROAD = ("zones", "road")
seeded = settings(max_examples=60, deadline=None, derandomize=True)

# Ways to write a device. A line that starts with a letter and a bar is about its (r)oad or its (d)etector.
LAYOUTS = [
    """[devices.ID]
    groups = []
    d|[devices.ID.detector]
    d|threshold   = 9.0
    r|[ devices . "ID" . zones . road ]
    r|polygon = [
    r|  [0, 0],
    r|  [1, 0],
    r|  [1, 1],
    r|]
    r|ignore = true
    [devices.ID.zones.'a # [b]']
    polygon = [[0,0],[1,0],[1,1]]""",
    """[devices.ID]
    r|zones.road.polygon = [[0, 0], [1, 0], [1, 1]]
    d|detector.threshold = 9.0
    r|zones."road".ignore = true
    events.lost_s = 2""",
    """[devices.ID.zones]
    r|road = { polygon = [[0, 0], [1, 0], [1, 1]], ignore = true }
    [devices.ID.source]
    url = '''rtsp://host/#[devices.a]'''""",
    """r|[devices.ID.zones.road]
    r|polygon = [[0, 0], [1, 0], [1, 1]]
    r|ignore = true""",
    """[devices.ID]
    r|zones = {road = {ignore = true, polygon = [[0, 0], [1, 0], [1, 1]]}, b.polygon = [[0, 0], [1, 0], [1, 1]]}
    d|detector = {threads = 2}""",
]


@st.composite
def files(draw, layouts):
    """Lines with their ends, each with the device and the subject that it is about."""
    lines, ends = [], st.sampled_from(draw(st.sampled_from([["\n"], ["\r\n"], ["\n", "\r\n"]])))
    for device, choices in layouts.items():
        lines += [("", draw(ends))] * draw(st.integers(0, 1)) + [("", f"# About {device}{draw(ends)}")]
        for line in draw(st.sampled_from(choices)).replace("ID", device).split("\n    "):
            subject, _, line = line.rpartition("|")
            indent, remark = draw(st.sampled_from(["", "\t"])), draw(st.sampled_from(["", " ", '  # "it\'s" = [é']))
            lines.append((device + subject, indent + line + remark + draw(ends)))
            if not line.startswith(("polygon = [", "  [")) and draw(st.booleans()):
                lines.append(("", f"# x = {len(lines)}{draw(ends)}"))
    return draw(st.sampled_from(["", "\ufeff"])), lines


def written(folder, file):
    path = folder.getbasetemp() / "edited.toml"
    path.write_bytes((file[0] + "".join(line for _, line in file[1])).encode())
    return path


def assert_keeps(path, file, subject):
    """Every other line is there, in order, and nothing has come between a comment and the device under it."""
    text = path.read_bytes().decode()
    assert text.startswith("\ufeff") == bool(file[0])
    now = iter(text.removeprefix("\ufeff").splitlines(keepends=True))
    assert all(line in now for about, line in file[1] if about != subject)
    for (_, comment), (about, line) in zip(file[1], file[1][1:], strict=False):
        assert comment + line in text or not comment.startswith("# About") or about == subject


FLEETS = files(dict.fromkeys("abc", LAYOUTS))
NAMES = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6).filter(lambda name: name != "b")


@seeded
@given(FLEETS, st.sampled_from("abc"), st.sampled_from(["add", "change", "remove", "rename"]), NAMES)
def test_an_edit_of_a_zone_keeps_every_other_byte(tmp_path_factory, file, device, action, name):
    path = written(tmp_path_factory, file)
    editor, before = DeviceEditor(path, device), path.read_bytes().decode()
    wanted = {key: json.loads(json.dumps(value.layer)) for key, value in editor.fleet.devices.items()}
    zones = wanted[device]["zones"]
    if action == "add":
        zones[name] = {"polygon": SQUARE, "privacy": True}
        editor.edit({("zones", name, key): value for key, value in zones[name].items()})
    elif action == "change":
        zones["road"] = {"polygon": SQUARE, "sensitivity": 2}
        editor.edit({ROAD: zones["road"]})
    elif action == "remove":
        del zones["road"]
        editor.edit({ROAD: None})
    else:
        zones[name] = zones.pop("road")
        editor.edit({}, {ROAD: name})
    editor.save()
    assert {key: {"zones": {}} | value.layer for key, value in load_fleet(path).devices.items()} == wanted
    assert_keeps(path, file, f"{device}r")
    if action == "rename":
        spelt = re.escape(tomlkit.key(name).as_string())
        assert re.fullmatch(
            f'("?road"?|{spelt})'.join(map(re.escape, re.split('"?road"?', before))), path.read_bytes().decode()
        )


@seeded
@given(FLEETS, st.sampled_from("abc"))
def test_calibrate_keeps_every_other_byte_of_a_fleet_file(tmp_path_factory, file, device):
    path = written(tmp_path_factory, file)
    _write(path, device, Config(), 7.25)
    assert load_fleet(path).device(device).config().threshold == 7.25
    assert_keeps(path, file, f"{device}d")
    assert path.read_bytes().count(b"#") == "".join(line for _, line in file[1]).count("#")


DETECTORS = ["", "d|[detector]\n    d|threshold = 9\n    threads = 2", "[detector]"]
TOPS = ["schema = 1", "d|detector.threshold = 9", "d|detector = { threads = 2 }"]
REST = {"z": ["[zones.a]\n    polygon = [[0, 0], [1, 0], [1, 1]]"]}


@seeded
@given(files({"a": DETECTORS} | REST) | files({"a": TOPS} | REST) | files({"a": [""]}))
def test_calibrate_keeps_every_other_byte_of_a_config(tmp_path_factory, file):
    path = written(tmp_path_factory, file)
    _write(path, None, Config(), 7.25)
    assert load_config(path).threshold == 7.25
    assert_keeps(path, file, "ad")


CORNERS = st.lists(st.integers(0, 6), min_size=1, max_size=6, unique=True)


@settings(seeded, max_examples=200)
@given(CORNERS, CORNERS, st.sampled_from(["lines", "bare", "one line"]))
def test_a_corner_that_stays_keeps_its_comment(tmp_path_factory, old, new, style):
    lines = [f"  [{n}, 0]{',' * (style == 'lines' or n != old[-1])}  # post {n}\n" for n in old]
    text = f"p = {[[n, 0] for n in old]}\n" if style == "one line" else f"p = [\n{''.join(lines)}]\n"
    file = TomlFile(path := written(tmp_path_factory, ("", [("", text)])))
    file.edit((), {("p",): [[float(n), 0.0] for n in new]})
    file.save()
    assert tomlkit.parse(path.read_text())["p"] == [[n, 0] for n in new]
    if style != "one line" and [n for n in old if n in new] == [n for n in new if n in old]:
        assert all(re.search(rf"\[{n}, 0\],?  # post {n}", path.read_text()) for n in old if n in new)


@pytest.mark.parametrize("place", range(5))
def test_corners_keep_their_comments_when_a_zone_is_moved_and_gains_one(tmp_path, place):
    old = [[0.1, 0.1], [0.5, 0.1], [0.5, 0.4], [0.1, 0.4]]
    moved = [[round(x + 0.0731, 4), round(y + 0.2, 4)] for x, y in old]
    path = tmp_path / "fleet.toml"
    path.write_text("p = [\n" + "".join(f"  {corner},  # post {n}\n" for n, corner in enumerate(old)) + "]\n")
    file = TomlFile(path)
    file.edit((), {("p",): [*moved[:place], [0.33, 0.77], *moved[place:]]})
    file.save()
    assert all(f"{corner},  # post {n}" in path.read_text() for n, corner in enumerate(moved))


def test_a_new_table_goes_with_its_own_device_and_names_can_be_swapped(tmp_path):
    path = tmp_path / "fleet.toml"
    first, second = "[devices.a]\n# groups = []\n", "\n# The harbour\n[devices.b]"
    path.write_text(first + second)
    edit_device(path, "a", {("zones", "x"): {"polygon": TRIANGLE}, ("zones", "y"): {"polygon": SQUARE}})
    editor = DeviceEditor(path, "a")
    editor.edit({}, {("zones", "x"): "y", ("zones", "y"): "x"})
    editor.save()
    zones = f"\n[devices.a.zones.y]\npolygon = {TRIANGLE}\n\n[devices.a.zones.x]\npolygon = {SQUARE}\n"
    assert path.read_text() == first + zones + second


def test_a_file_that_has_changed_since_it_was_read_is_left_alone(tmp_path):
    path = tmp_path / "fleet.toml"
    path.write_text("[devices.a]")
    editor = DeviceEditor(path, "a")
    editor.edit({("detector", "threshold"): 5})
    path.write_text("[devices.a]  # mine")
    with pytest.raises(StaleFileError):
        editor.save()
    assert path.read_text() == "[devices.a]  # mine"
