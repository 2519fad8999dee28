import re

import cv2
import numpy as np
import pytest

from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.evidence.remasking import remask
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.privacy.privacy import Privacy
from support.garden import HEIGHT, POLYGON, WIDTH, magenta, passing


@pytest.fixture(scope="module")
def files():
    pipeline, found = Pipeline(WatchSettings(events={"update_s": 0.5}), fps=10), {}
    for frame in [*(Frame(picture, index / 10) for index, picture in enumerate(passing())), None]:
        step = pipeline.process(frame) if frame else pipeline.close()
        if step.events:
            found["event.json"] = step.events[-1].model_dump_json().encode()
        for shot in pipeline.photograph(step, frame):
            found[f"{shot.kind}-{shot.message.frame}.{'mp4' if shot.kind == 'clip' else 'jpg'}"] = shot.encode()
    return found


def remasked(folder, files, polygon=POLYGON, aim=(0, 0)):
    """The zone is drawn when the camera has this aim."""
    for name, content in files.items():
        (folder / name).write_bytes(content)
    privacy = Privacy(PrivacyRules.of(WatchSettings(zones={"new": {"polygon": polygon, "privacy": True}})))
    privacy.follow(Frame(next(passing(1, (), lambda _: aim)), 0), 0)
    remask(folder, privacy.tied)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def pictures(files):
    return [content for name, content in files.items() if name != "event.json"]


def snapshot(files):
    (content,) = (content for name, content in files.items() if name.startswith("snapshot"))
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("aim", [(0, 0), (70, 30)])
def test_a_zone_is_masked_where_it_lay_when_the_picture_was_taken(tmp_path, files, aim, labelled):
    before = files if labelled else {name: re.sub(b"farwatch {", b"unrelated ", one) for name, one in files.items()}
    after = remasked(tmp_path, before, [[x - aim[0] / WIDTH, y - aim[1] / HEIGHT] for x, y in POLYGON], aim)
    assert magenta(*pictures(before)) > 0 == magenta(*pictures(after))
    assert after["event.json"] == before["event.json"]
    assert np.mean(np.abs(snapshot(after).astype(int) - snapshot(before)) < 8) > 0.65
    assert remasked(tmp_path, after, [[x - aim[0] / WIDTH, y - aim[1] / HEIGHT] for x, y in POLYGON], aim) == after


def test_close_ups_that_are_clear_of_the_zone_stay_as_they_are(tmp_path, files):
    after = remasked(tmp_path, files, [[0.8, 0], [1, 0], [1, 0.2]])
    assert [name for name in files if after[name] != files[name]] == [name for name in files if "snapshot" in name]
    assert np.mean(np.abs(snapshot(after).astype(int) - snapshot(files)) < 8) > 0.95


def test_a_picture_that_cannot_be_read_is_deleted(tmp_path, files):
    damaged = {name: content[300:] if "snapshot" in name else content for name, content in files.items()}
    assert list(remasked(tmp_path, damaged)) == ["event.json"]
