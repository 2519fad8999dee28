"""A camera that is knocked and stays so, through the whole pipeline."""

import numpy as np
import pytest

from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.frame import Box, Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.privacy.file import PrivacyFile
from farwatch.tools.synthetic.ground import add_noise, texture

WIDTH, HEIGHT, SPARE, FPS = 480, 192, 60, 2
GROUND = 130 + 6 * texture((HEIGHT + 2 * SPARE, WIDTH + 2 * SPARE), np.random.default_rng(0))
SITE = {"latitude": 35.0, "longitude": -116.0, "height_m": 12, "heading_deg": 90, "tilt_deg": -5, "fov_deg": 30}
GATE = {"polygon": [[0.4, 0.4], [0.5, 0.4], [0.5, 0.6], [0.4, 0.6]]}
BOTTOM = {"polygon": [[0, 0.8], [1, 0.8], [1, 1], [0, 1]]}
POST = Box(210, 90, 6, 10)


class Camera:
    def __init__(self, privacy=None, **tables):
        self.pipeline = Pipeline(WatchSettings.model_validate(tables), fps=FPS, privacy=privacy)
        self._random, self._frames = np.random.default_rng(1), 0

    def watch(self, seconds, right=0, down=0):
        """With the scene moved so far in the picture."""
        steps = []
        for _ in range(seconds * FPS):
            picture = add_noise(GROUND[SPARE - down :, SPARE - right :][:HEIGHT, :WIDTH], 1, self._random)
            steps.append(self.pipeline.process(Frame(picture, self._frames / FPS)))
            self._frames += 1
        return steps

    def zones_at(self, x, y):
        return self.pipeline._stream.finder.zones.names_at(complex(x, y))

    def position(self, right=0, down=0):
        return self.pipeline._stream.finder.locator.position(POST._replace(x=POST.x + right, y=POST.y + down))


def test_a_small_knock_becomes_the_rest_position_with_no_notice_and_no_event():
    camera = Camera()
    steps = camera.watch(6) + camera.watch(5, down=-5)
    assert camera.pipeline.detector.shift == (-5, 0)
    steps += camera.watch(12, down=-5)
    assert (camera.pipeline.detector.shift, steps[-1].sight.state) == ((0, 0), "watching")
    assert {step.sight.reason for step in steps} == {None}
    assert not any(step.events or step.notices for step in steps)


@pytest.mark.parametrize(("right", "down", "seconds"), [(-40, -20, 6), pytest.param(3, -4, 26, marks=pytest.mark.slow)])
def test_zones_and_the_site_follow_a_knock(right, down, seconds):
    camera = Camera(zones={"gate": GATE, "bottom": BOTTOM}, site=SITE)
    camera.watch(5)
    before = camera.position()
    camera.watch(seconds, right, down)
    after = camera.position(right, down)
    assert (after.bearing_deg, after.range_m) == pytest.approx((before.bearing_deg, before.range_m), abs=0.5)
    assert after.bearing_deg == pytest.approx(before.bearing_deg, abs=0.03)  # half a pixel
    left, top = 0.4 * WIDTH + right, 0.4 * HEIGHT + down
    assert (camera.zones_at(left + 1, top + 1), camera.zones_at(left - 1, top + 1)) == (["gate"], [])
    assert camera.zones_at(WIDTH - 1, HEIGHT - 1) == ["bottom"]  # in the strip that has come into view


@pytest.mark.parametrize(("revision", "left"), [(0, 152), (1, 192)])
def test_zones_follow_a_knock_while_the_camera_was_off_unless_the_new_view_is_accepted(tmp_path, revision, left):
    rules, file = PrivacyRules.of(WatchSettings()), PrivacyFile(tmp_path)
    camera = Camera(file.recall(rules), zones={"gate": GATE})
    camera.watch(3)
    assert file.save_if_due(camera.pipeline.privacy.tied)
    camera = Camera(PrivacyFile(tmp_path).recall(rules), zones={"gate": GATE}, view={"revision": revision})
    camera.watch(4, right=-40)
    assert (camera.zones_at(left + 1, 90), camera.zones_at(left - 1, 90)) == (["gate"], [])


def test_a_zone_that_is_redrawn_after_a_knock_lies_as_drawn_and_the_others_stay_with_the_scene():
    camera = Camera(zones={"gate": GATE, "shed": {"polygon": [[0.7, 0.4], [0.8, 0.4], [0.8, 0.6]]}})
    camera.watch(3)
    camera.watch(3, right=-40)
    shed = {"polygon": [[0.6, 0.4], [0.7, 0.4], [0.7, 0.6]]}
    camera.pipeline.reconfigure(WatchSettings.model_validate({"zones": {"gate": GATE, "shed": shed}}))
    camera.watch(6, right=-40)
    assert (camera.zones_at(153, 90), camera.zones_at(335, 80), camera.zones_at(337, 80)) == (["gate"], ["shed"], [])
