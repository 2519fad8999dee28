import re
from importlib.resources import files

import yaml

from farwatch.edge.config import Config, load_config
from farwatch.tools.schemas import schemas

DATA = files("farwatch.firmware_config")


def test_the_schemas_match_the_types():
    shipped = {path.name: path.read_text() for path in (DATA / "schemas").iterdir()}
    assert shipped == schemas(), "run: python -m farwatch.tools.schemas firmware_config/schemas"


def test_the_blueprint_takes_all_the_starts_of_a_full_outbox_at_once():
    blueprint = yaml.load((DATA / "home_assistant/notify.yaml").read_text(), yaml.BaseLoader)
    least_bytes = 300  # of a start
    assert (blueprint["mode"], int(blueprint["max"]) * least_bytes > Config().outbox.quota_mb * 1e6) == (
        "parallel",
        True,
    )


def test_the_example_is_valid_with_every_line_uncommented(tmp_path):
    text = re.sub(r"(?m)^# (\[|\w+ = )", r"\1", (DATA / "example.toml").read_text())
    (tmp_path / "example.toml").write_text(text)
    config = load_config(tmp_path / "example.toml")
    assert (config.device.id, config.zones["road"].ignore, config.home_assistant.discovery) == (
        "north-gate",
        True,
        True,
    )
