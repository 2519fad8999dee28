import dataclasses
import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.config.profiles import FRAIM_PROFILES
from farwatch.tools.cli import main
from farwatch.tools.evaluation.chips import IGNORED, NEGATIVE, POSITIVE
from farwatch.tools.evaluation.clips import load_clip
from farwatch.tools.evaluation.pixels import FINE_PERCENTILES, PAPER_PERCENTILES, count_frame, label_pixels
from farwatch.tools.evaluation.truth import TruthBox
from support.clips import write_clip


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("set") / "$x_$")


@given(seed=st.integers(0, 999), cell_px=st.sampled_from([1, 2, 16]), values=st.sampled_from([1, 3, 10_000]))
def test_counts_are_those_of_the_enlarged_map(seed, cell_px, values):
    random = np.random.default_rng(seed)
    labels = random.choice([IGNORED, NEGATIVE, POSITIVE], (37, 51)).astype(np.int8)
    cells = random.integers(values, size=(-(-37 // cell_px), -(-51 // cell_px)))
    full = cells.repeat(cell_px, 0).repeat(cell_px, 1)[:37, :51]
    rising = np.sort(full[labels != IGNORED])
    ranks = [-(-round(100 * at) * rising.size // 10_000) for at in (*PAPER_PERCENTILES, *FINE_PERCENTILES)]
    expected = [[(full[labels == kind] > rising[rank - 1]).sum() for kind in (NEGATIVE, POSITIVE)] for rank in ranks]
    np.testing.assert_array_equal(count_frame(labels, {"map": (cells, cell_px)})["map"].fired, expected)


@pytest.mark.parametrize(("sign", "auc"), [(1, 1), (0, 0.5), (-1, 0)])
def test_auc_of_a_perfect_a_flat_and_a_backward_map(sign, auc):
    ramp = np.arange(10_000).reshape(100, 100)
    counts = count_frame((ramp >= 9000).astype(np.int8), {"map": (sign * ramp, 1)})["map"]
    assert counts.auc == pytest.approx(auc)


def test_labels_follow_boxes_and_the_region(clip):
    inside = np.ones((3, 4), bool)
    inside[:, 3] = False
    boxes = [TruthBox(-2, -2, 6, 5.5), TruthBox(0, 0, 10, 10, scored=False), TruthBox(100, 0, 2, 2)]
    labels = label_pixels(dataclasses.replace(load_clip(clip), inside=inside), boxes)
    assert (labels == POSITIVE).sum() == 16 + 4
    assert (labels == IGNORED).sum() == 100 - 16 + 32 * 96 - 4


def test_the_command_scores_and_draws_the_four_variants(clip, tmp_path, capsys):
    plot, maps = tmp_path / "curves.svg", tmp_path / "maps.png"
    assert main(["evaluate", str(clip), "--json", "--plot", str(plot), "--maps", str(maps)]) == 0
    results = json.loads(capsys.readouterr().out)["pixels"][clip.name]
    assert list(results) == FRAIM_PROFILES
    assert all(result["auc"] > 0.9 for result in results.values())
    assert len(results["fraim"]["roc"]["true_positive_rate"]) == 101
    assert "DET" in plot.read_text()
    assert cv2.imread(str(maps)).shape[1] == 5 * 360


@pytest.mark.filterwarnings("error")
def test_a_clip_without_targets_has_no_auc(tmp_path, capsys):
    empty = write_clip(tmp_path / "empty", labelled=())
    (empty / "gt.txt").unlink()
    assert main(["evaluate", str(empty), "--pixels", "--methods", "fraim", "--plot", str(tmp_path / "p.png")]) == 0
    assert "| fraim   | -" in capsys.readouterr().out


@pytest.mark.parametrize("options", [["--methods", "mog2"], ["--maps", "maps.txt"], ["--rule", "paper"]])
def test_options_that_do_not_suit_pixels_are_refused(clip, options, capsys):
    assert main(["evaluate", str(clip), "--pixels", *options]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
