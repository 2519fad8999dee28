import pytest

from farwatch.edge.config import load_config
from farwatch.edge.config.device import load_device
from farwatch.edge.errors import InputError
from farwatch.tools.fleet.file import load_fleet

CLEAN = """# The gate
schema = 1
device.board = "pi5"
source = { rotation = 180, focus = "auto", username = "Fast" }
detector.profile = "flicker"
"""


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "a.toml").write_bytes(text.encode())
        return tmp_path / "a.toml"

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("pi5", "Pi5").replace("auto", "AUTO").replace("flicker", "Flicker "),
        CLEAN.replace("= 180", '= "180"').replace("= 1\n", '= "1"\n'),
        CLEAN.replace("fl", "\uff46\uff4c"),
    ],
)
def test_a_slip_that_can_mean_only_one_thing_changes_nothing(write, text):
    assert load_device(write(text)) == load_device(write(CLEAN))
    assert load_config(write(text)).source.username == "Fast"


def test_a_fleet_signs_the_spelling_that_released_cameras_take(write):
    fleet = load_fleet(write('schema = "1"\n[devices.gate]\nboard = "PI5"\ndetector.profile = "FAR"'))
    assert (fleet.devices["gate"].layer, fleet.devices["gate"].board) == ({"detector": {"profile": "far"}}, "pi5")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("```", "a Markdown fence"),
        ("// hunter2", "a // comment"),
        ('mqtt.url\u00a0= "hunter2"', "a no-break space"),
        ('\u200bmqtt.url = "hunter2"', "a zero width space"),
        ("mqtt.url = \u201chunter2\u201d", "a left double quotation mark"),
        (r'mqtt.ca_file = "C:\Users\hunter2"', "a backslash"),
    ],
)
def test_any_other_is_named_with_its_line(write, line, cause, line_end):
    with pytest.raises(InputError, match=f"; line 31 has {cause}") as error:
        load_config(write(("#\n" * 30 + line + "\n" + CLEAN).replace("\n", line_end)))
    assert "hunter2" not in str(error.value)
