import re
from importlib.resources import files

from farwatch.edge.config import load_config
from farwatch.tools.schemas import schemas

DATA = files("farwatch.firmware_config")


def test_the_schemas_match_the_types():
    shipped = {path.name: path.read_text() for path in (DATA / "schemas").iterdir()}
    assert shipped == schemas(), "run: python -m farwatch.tools.schemas firmware_config/schemas"


def test_the_example_is_valid_with_every_line_uncommented(tmp_path):
    text = re.sub(r"(?m)^# (\[|\w+ = )", r"\1", (DATA / "example.toml").read_text())
    (tmp_path / "example.toml").write_text(text)
    config = load_config(tmp_path / "example.toml")
    assert (config.device.id, config.zones["road"].ignore, config.home_assistant.discovery) == (
        "north-gate",
        True,
        True,
    )
