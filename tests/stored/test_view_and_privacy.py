"""The view and the privacy zones that farwatch 0.2.0 stored carry over.

`version-2/garden/` is what its daemon left after six seconds of `support.garden`, with the garden private.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from farwatch.edge.config.privacy import Framing, PrivacyRules, PrivateZone
from farwatch.edge.frame import Frame
from farwatch.edge.privacy.file import PrivacyFile, restored
from farwatch.edge.privacy.mask import WithheldError
from farwatch.edge.view.check import ViewCheck
from farwatch.edge.view.memory import Setup, ViewMemory
from farwatch.edge.view.state import CLEAR, COVERED, LEARNING, TURNED
from support.garden import HEIGHT, POLYGON, WIDTH, magenta, passing

FRAMING = Framing(0, "size None, mode None", "/tmp/garden/camera.mkv")
GARDEN = PrivateZone("garden", tuple(map(tuple, POLYGON)), FRAMING)
RULES = PrivacyRules((GARDEN,), FRAMING)


@pytest.fixture
def state(tmp_path):
    return shutil.copytree(Path(__file__).parent / "version-2/garden", tmp_path / "state")


def shown(privacy, aim=(0, 0), seed=0):
    frame = Frame(next(passing(1, (), lambda _: aim, seed)), 0)
    privacy.follow(frame, 0)
    privacy.follow(frame, 1)
    masked = privacy.masked(frame)
    return masked.bgr(masked.whole)


@pytest.mark.parametrize("aim", [(0, 0), (-90, 30)])
def test_the_zone_is_still_tied_to_its_scene(state, aim):
    file = PrivacyFile(state)
    picture = shown(file.recall(RULES), aim)
    assert (magenta(picture), np.mean(picture.max(axis=2) == 0) < 0.3, file.cleared) == (0, True, {GARDEN.key})
    with pytest.raises(WithheldError):
        shown(PrivacyFile(state).recall(RULES), seed=1)


def test_what_is_written_back_keeps_the_fields_that_0_2_0_needs_after_a_rollback(state):
    before = json.loads((state / "privacy.json").read_text())
    file = PrivacyFile(state)
    assert file.save_if_due(file.recall(RULES).tied)
    after = json.loads((state / "privacy.json").read_text())
    assert [after[key] for key in ("format", "zones", "framing")] == [1, before["zones"], before["framing"]]
    assert after["alignment"].keys() >= before["alignment"].keys()
    assert after["alignment"]["keyframes"][0].keys() >= before["alignment"]["keyframes"][0].keys()


def test_a_rollback_restores_the_file_with_any_zone_that_was_added_since(state):
    backup, file = (state / "privacy.json").read_bytes(), PrivacyFile(state)
    door = PrivateZone("door", ((0.8, 0.1), (0.9, 0.1), (0.9, 0.3)), FRAMING, signed=True)
    file.save_if_due(file.recall(PrivacyRules((door,), FRAMING)).tied)
    (state / "privacy.json").write_bytes(restored(backup, (state / "privacy.json").read_bytes()))
    privacy = file.recall(RULES)
    assert (privacy.keys, file.cleared) == ({GARDEN.key, door.key}, {GARDEN.key})
    assert magenta(shown(privacy, (-90, 30))) == 0
    assert restored(backup, b"{") == restored(backup, None) == backup


@pytest.mark.parametrize(
    ("lens", "expected"),
    [
        (lambda picture: picture, CLEAR),
        (lambda picture: picture % 2 + 90, COVERED),
        (lambda picture: np.roll(picture, 60, axis=1), TURNED),
    ],
    ids=["as it was", "covered", "turned"],
)
def test_the_stored_view_is_recognised_or_tells_what_happened_to_the_camera(state, lens, expected):
    memory = ViewMemory(state)
    views = memory.recall(Setup(WIDTH, HEIGHT, 0))
    memory.close(60)
    frames = [Frame(lens(picture), index / 2) for index, picture in enumerate(passing(12, ()))]
    privacy, states = PrivacyFile(state).recall(RULES), []
    check = ViewCheck(privacy.tracker, frames[0], 0, views)
    for frame in frames:
        privacy.follow(frame, frame.time)
        states.append(check.update(frame, frame.time))
    assert (len(views), states[0], next(one for one in states if one != LEARNING)) == (1, LEARNING, expected)
