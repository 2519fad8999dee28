import json

import cv2
import numpy as np
import pytest

from farwatch.edge.frame import Box
from farwatch.tools.cli import main
from farwatch.tools.evaluation.clips import load_clip
from farwatch.tools.evaluation.event_benchmark import run_benchmark
from farwatch.tools.evaluation.event_results import EventCounts, Key
from farwatch.tools.evaluation.watchers import DEFAULT, LEAST_CONFIDENCE, EventReport
from farwatch.tools.synthetic.sprites import generated_sprites
from farwatch.tools.synthetic.walk import FPS, walk, walker_in
from support.clips import write_clip
from support.video import write_video


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("empty")
    write_video(folder / "video.mkv", walk(61, ()))
    (folder / "meta.json").write_text('{"fps": 10}')
    return folder


class Everywhere:
    """Starts an event on the whole view in every frame."""

    def __init__(self, grid, _fps):
        self.settings, self.confidences, self.box = [DEFAULT], {}, Box(0, 0, grid.width, grid.height)

    def __call__(self, frame):
        yield EventReport(DEFAULT, str(frame.time), True, self.box, is_confirmed=frame.time < 0.25)


def test_every_start_is_false_and_a_box_that_engulfs_a_target_has_not_found_it(empty):
    results = run_benchmark([load_clip(empty)], generated_sprites(), {"all": Everywhere}, [2, 30], windows=1)
    for fps, starts in ((2, 31 + 6), (30, 61)):
        key = Key("all", DEFAULT, fps)
        counts = results.counts[key]
        assert (counts.false_events.total(), counts.confirmed_false_events, results.share_found(key)) == (starts, 3, 0)
    assert results.seconds == pytest.approx(6.1)


def test_the_tail_of_a_known_exponential_is_followed_to_the_right_count():
    confidences = LEAST_CONFIDENCE + np.random.default_rng(0).exponential(1.5, 5000)
    expected = 5000 * np.exp((LEAST_CONFIDENCE - 4) / 1.5)
    assert EventCounts(false_confidences=[*confidences]).tail(4) == pytest.approx(expected, rel=0.15)
    assert EventCounts(false_confidences=[0, 1]).tail(4) is None


def test_a_clip_that_lists_only_some_movers_has_no_false_events(tmp_path, sprites, capsys):
    write_video(tmp_path / "video.mkv", walk())
    key_frames = [[frame + 1, *walker_in().box(frame / FPS)] for frame in (70, 89)]
    for movers, expected in (([{"kind": "person", "boxes": key_frames}], 1), ([], 0)):
        (tmp_path / "meta.json").write_text(json.dumps({"movers": movers}))
        assert main(["evaluate", str(tmp_path), "--intruders", sprites, "--rates=10", "--methods=far", "--json"]) == 0
        printed = json.loads(capsys.readouterr().out)
        (row,) = (row for row in printed["rows"] if row["setting"] == DEFAULT)
        assert (printed["movers"], row["movers_found"], row["movers_confirmed"]) == (expected,) * 3
        assert (row["false_events"], printed["seconds"], printed["intruders"]) == (0, 0, 0)
    assert main(["evaluate", str(tmp_path), "--methods=far", "--json"]) == 0
    ((figures,),) = (each.values() for each in json.loads(capsys.readouterr().out)["events"].values())
    assert figures["false_events"] == 0


@pytest.fixture
def sprites(tmp_path):
    (tmp_path / "sprites").mkdir()
    cv2.imwrite(str(tmp_path / "sprites/car.png"), (generated_sprites()[1] * [1, 1, 1, 255]).astype(np.uint8))
    return str(tmp_path / "sprites")


def test_farwatch_and_the_baselines_find_intruders_on_still_ground(empty, sprites, tmp_path, capsys):
    plot = tmp_path / "events.svg"
    assert (
        main(["evaluate", str(empty), "--intruders", sprites, "--rates=5", "--quick", "--json", f"--plot={plot}"]) == 0
    )
    rows = {row["method"]: row for row in json.loads(capsys.readouterr().out)["rows"] if row["setting"] == DEFAULT}
    assert {row["false_events"] for row in rows.values()} == {0}
    assert rows["far"]["found"] >= 5 / 6
    assert min(rows["mog2"]["found"], rows["average"]["found"]) >= 2 / 6
    assert "frigate" in plot.read_text()


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--rates=0", "--rates"),
        ("--methods=knn", "no 'knn'"),
        ("--held-out", "no clip here"),
    ],
)
def test_bad_input_names_its_cause(sprites, tmp_path, capsys, option, cause):
    assert main(["evaluate", str(write_clip(tmp_path / "clip")), "--intruders", sprites, option]) == 2
    assert cause in capsys.readouterr().err
