import json

import cv2
import numpy as np
import pytest

from farwatch.edge.frame import Box
from farwatch.tools.cli import main
from farwatch.tools.evaluation.clips import load_clip
from farwatch.tools.evaluation.event_benchmark import Key, run_benchmark
from farwatch.tools.evaluation.watchers import DEFAULT, Alert
from farwatch.tools.synthetic.sprites import generated_sprites
from farwatch.tools.synthetic.walk import walk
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
        self.settings, self.box = [DEFAULT], Box(0, 0, grid.width, grid.height)

    def __call__(self, _frame):
        yield Alert(DEFAULT, True, self.box)


def test_every_start_is_false_and_a_box_that_engulfs_a_target_has_not_found_it(empty):
    results = run_benchmark([load_clip(empty)], generated_sprites(), {"all": Everywhere}, [2, 30], windows=1)
    counts = {key.fps: (tally.false_events.total(), results.share_found(key)) for key, tally in results.tallies.items()}
    assert counts == {2: (31 + 6, 0), 30: (61, 0)}
    assert (results.seconds, Key("all", DEFAULT, 2) in results.tallies) == (6.1, True)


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
        ("--json", "have targets"),
    ],
)
def test_bad_input_names_its_cause(sprites, tmp_path, capsys, option, cause):
    assert main(["evaluate", str(write_clip(tmp_path / "clip")), "--intruders", sprites, option]) == 2
    assert cause in capsys.readouterr().err
