import numpy as np
import pytest

from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame
from farwatch.tools.evaluation import li, saliency
from farwatch.tools.evaluation.chips import ChipGrid, Rule
from farwatch.tools.evaluation.clips import load_clip
from farwatch.tools.evaluation.methods import BASELINES, check_memory, choose_methods
from farwatch.tools.evaluation.metrics import auc
from farwatch.tools.evaluation.pictures import SharedPicture
from farwatch.tools.evaluation.scoring import score_clip
from support.clips import write_clip

M = saliency.FULL_SCALE


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return load_clip(write_clip(tmp_path_factory.mktemp("clips") / "a"))


@pytest.mark.parametrize("name", BASELINES)
def test_each_baseline_finds_a_plain_target(clip, name):
    assert auc(score_clip(clip, choose_methods([name])).sample(name, Rule.CENTRE)) > 0.85


def test_every_swept_setting_runs_and_leaves_the_others_alone(clip):
    swept = score_clip(clip.shortened(12), choose_methods(["baselines"], sweep=True)).scores
    assert len(swept) == sum(1 + sum(len(values) - 1 for values in b.tried.values()) for b in BASELINES.values())
    for name, alone in score_clip(clip.shortened(12), choose_methods(["knn", "li"])).scores.items():
        np.testing.assert_array_equal(swept[name], alone)


def test_a_reference_scores_like_its_profile(clip):
    scores = score_clip(clip, choose_methods(["flicker", "flicker-float"])).scores
    assert scores["flicker"].max() > 0.45
    np.testing.assert_allclose(scores["flicker"], scores["flicker-float"], rtol=0.01)


def test_competition_favours_one_peak_within_each_tile():
    maps = np.full((1, 5, 15), 7, np.int64)
    maps[0, 2, 2] = maps[0, 1, 6] = 107
    maps[0, 3, 8] = 57
    saliency.compete(maps, np.array([0, 5]), np.array([0, 5, 10, 15]))
    assert (maps[0, 2, 2], maps[0, 1, 6], maps[0, 3, 8]) == (M * M, M * M // 16, M * M // 32)
    assert np.count_nonzero(maps) == 3


def test_li_learns_a_flicker_but_not_a_new_colour():
    scorer = li.Li(ChipGrid(64, 64, (64, 64)), tolerance=4, least_change=10, patch=5)

    def score(level):
        picture = np.full((64, 64, 3), 100, np.uint8)
        picture[20:30, 20:22] = level  # too thin to survive the clean-up, so it is learned as background
        return scorer(SharedPicture(Frame(picture, 0)))[0, 0]

    scores = [score(200 if index % 2 else 100) for index in range(80)]
    assert scores[1] == pytest.approx(10 / 25, abs=0.01)
    assert scores[-1] < 0.05
    assert score(20) == pytest.approx(10 / 25, abs=0.01)


def test_li_tables_stay_sorted_and_bounded():
    table, rng = li.new_table(50, 3, kept=6, used=4, tolerance=4), np.random.default_rng(0)
    for _ in range(200):
        li.learn(table, rng.integers(0, 24, (50, 3), np.uint8), np.ones(50, bool), rng.random(50) < 0.9)
    assert (table.length == 6).all()
    assert (np.diff(table.frequencies[..., 0], axis=0) <= 0).all()
    assert table.frequencies[..., 0].sum(axis=0).max() <= 1


def test_li_is_refused_where_it_would_not_fit(monkeypatch):
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 2 << 20, "SC_PAGE_SIZE": 4096}.get)
    grids = [ChipGrid(640, 480, (64, 64)), ChipGrid(4864, 3248, (256, 270))]
    check_memory(["mog2"], grids), check_memory(["li"], grids[:1])
    with pytest.raises(InputError, match=r"13\.9 GB for 4864x3248"):
        check_memory(["li"], grids)
