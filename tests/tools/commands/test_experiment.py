import itertools
import json

import cv2
import numpy as np
import pytest

from farwatch.tools.cli import main
from support.clips import pictures, write_clip
from support.video import write_video


def experiment(capsys, options, *paths):
    assert main(["experiment", "--quick", *options.split(), *map(str, paths)]) == 0
    return capsys.readouterr().out


@pytest.fixture(scope="module")
def backgrounds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backgrounds")
    write_video(folder / "field.mkv", itertools.repeat(next(pictures()), 100))
    return folder


def test_a_seed_repeats_and_noise_hurts(capsys, backgrounds):
    options = "--methods average,difference --sizes 10 --noise 0,90 --chip 32x32 --rule centre --json --backgrounds"
    first, again, other = (experiment(capsys, f"--seed {seed} {options}", backgrounds) for seed in (1, 1, 2))
    assert first == again
    assert json.loads(first)["overall"] != json.loads(other)["overall"]
    calm, noisy = json.loads(first)["conditions"]
    assert (calm["size"], calm["noise"], noisy["noise"]) == (10, 0, 90)
    assert calm["mean_auc"]["average"] > 0.99
    assert noisy["mean_auc"]["average"] < 0.7
    [test] = noisy["tests"]
    assert test["difference"] == pytest.approx(noisy["mean_auc"][test["better"]] - noisy["mean_auc"][test["worse"]])
    assert test["p"] > 0.2  # three runs allow no less than 2 in 8


def test_generated_backgrounds_own_sprites_and_the_grid(capsys, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.random.default_rng(0).integers(0, 256, (20, 30, 4), np.uint8))
    options = "--methods flicker,average --windows 1 --sizes 10,40 --noise 0 --sprites"
    tables = experiment(capsys, options, tmp_path, "--plot", tmp_path / "grid.svg")
    assert tables.count("| 40 px, σ = 0") == 3
    assert tables.count("(best)") == 2
    assert (tmp_path / "grid.svg").read_text("utf-8").count('id="axes_') == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sizes 10,big", "--sizes takes"),
        ("--noise nan", "--noise takes"),
        ("--fps 0", "--fps must"),
        ("--sprites {backgrounds}", "found no sprites"),
        ("--backgrounds {backgrounds} --fps 5", "gives 50 frames at 5 frames/s"),
        ("--backgrounds {labelled}", "must have no targets"),
    ],
)
def test_bad_usage(capsys, tmp_path, backgrounds, options, message):
    options = options.format(backgrounds=backgrounds, labelled=write_clip(tmp_path / "a"))
    assert main(["experiment", "--methods", "average", *options.split()]) == 2
    assert message in capsys.readouterr().err
