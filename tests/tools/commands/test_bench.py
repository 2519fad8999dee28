"""That the benchmark runs and adds up. Its targets are for an idle machine, so no test checks them."""

import json
import sys

import pytest

from farwatch.tools.bench.timing import Entrant, against, race
from farwatch.tools.cli import main
from farwatch.tools.parity.table import KERNELS
from farwatch.tools.synthetic import integer_scene

SMALL = ["--size", "320x240", "--rounds", "2", "--profile", "far"]


def results(capsys, *suites):
    assert main(["bench", *suites, *SMALL, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    return [{row["what"]: row for row in report[suite]} for suite in suites]


def test_ratios_come_from_the_times_of_the_same_run(capsys):
    speed, threads, scaling = results(capsys, "speed", "threads", "scaling")
    assert speed["far"]["times as fast as MOG2"] == pytest.approx(speed["MOG2"]["ms"] / speed["far"]["ms"])
    assert speed["far"]["frame copies"] == pytest.approx(speed["far"]["ms"] / speed["copy of a frame"]["ms"])
    assert speed["far"]["met"] is None
    assert threads["far"]["same bits"]
    assert {"0.0768 MP", "0.307 MP"} < scaling["far"].keys()


def test_entrants_take_turns_after_their_own_warm_up():
    frames, calls = list(integer_scene.frames(3)), []
    race(
        {"a": Entrant(frames, lambda _: calls.append("a"), 3), "b": Entrant(frames, lambda _: calls.append("b"), 1)},
        2,
        "",
    )
    assert "".join(calls) == "aaababab"


def test_a_missed_target_is_reported_as_missed():
    assert [against(9.9, least=10)["met"], against(10, least=10)["met"], against(1.4, most=1.3)["met"]] == [0, 1, 0]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_and_every_kernel_are_measured(capsys):
    memory, kernels = results(capsys, "memory", "kernels")
    assert memory["far"]["MB after 40"] > 50
    assert list(kernels) == list(KERNELS)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["sped"], "no suite 'sped'"), (["--profile", "x"], "no profile"), (["--size", "9x9"], "small")],
)
def test_bad_options_are_named(arguments, cause, capsys):
    assert main(["bench", *arguments]) == 2
    assert cause in capsys.readouterr().err
