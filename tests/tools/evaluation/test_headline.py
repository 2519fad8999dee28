"""The README's figures for events are what the benchmark gives."""

import json
import re
from pathlib import Path

import pytest

from farwatch.tools.cli import main
from support.needs import corpus

README = Path(__file__).parents[3] / "README.md"


@pytest.mark.slow
def test_the_readme_claims_no_more_than_the_held_out_footage_shows(capsys):
    row = re.search(r"^\| \*\*farwatch\*\* \(`far`\) \|(.+)", README.read_text("utf-8"), re.MULTILINE)[1]
    false_events, confirmed_false_events, found, movers = map(float, re.findall(r"\*\*([\d.]+)", row))
    arguments = [corpus("weather"), corpus("movers"), "--held-out", "--intruders", corpus("sprites")]
    assert main(["evaluate", *map(str, arguments), "--methods=far", "--rates=5", "--json"]) == 0
    (measured,) = (row for row in json.loads(capsys.readouterr().out)["rows"] if row["setting"] == "default")
    assert measured["false_events"] <= false_events
    assert measured["confirmed_false_events"] <= confirmed_false_events
    assert round(measured["found"], 2) >= found
    assert measured["movers_confirmed"] >= movers
