import io

import av
import cv2
import numpy as np
import pytest

from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.config.watch import EvidenceSettings, WatchSettings
from farwatch.edge.evidence.collector import EvidenceCollector
from farwatch.edge.evidence.labels import label_of
from farwatch.edge.evidence.pictures import Photographer, inset_place, snapshot
from farwatch.edge.frame import Box, Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.privacy.mask import MaskedFrame
from farwatch.edge.privacy.privacy import Privacy
from farwatch.edge.protocol.events import Position
from farwatch.tools.synthetic.walk import walk
from support.garden import ZONES, magenta, passing, pictures_in
from support.messages import event

SIZE = 640, 480


def shots_of(pictures, **settings):
    pipeline = Pipeline(WatchSettings(**settings), fps=10)
    frames = [Frame(picture, index / 10) for index, picture in enumerate(pictures)]
    shots = [shot for frame in frames for shot in pipeline.photograph(pipeline.process(frame), frame)]
    return shots + pipeline.photograph(pipeline.close(), None)


def clip_of_a_dot(fps, *, ends_after_s=9.0, noise=0):
    """A dot goes right at 20 pixels a second, and its event starts at 30 s. Return the clip."""
    collector, random = EvidenceCollector(Privacy(PrivacyRules.of(WatchSettings()))), np.random.default_rng(0)
    start = event(box=(300, 200, 8, 8), frame_size=SIZE, path=((264, 204), (304, 204)), duration_s=2)
    for index in range(-max(1, round(3 * fps)), round(ends_after_s * fps) + 1):
        box = Box(round(300 + 20 * index / fps), 200, 8, 8)
        picture = (100 + noise * random.standard_normal(SIZE[::-1], np.float32)).astype(np.uint8)
        frame = Frame(cv2.rectangle(picture, box, 255, -1), 0)
        messages, candidates = [start] * (index == 0), [box] * (index < 0)
        for shot in collector.collect(EvidenceSettings(), messages, candidates, frame, 30 + index / fps):
            if shot.kind == "clip":
                return shot.encode()
    (shot,) = collector.collect(EvidenceSettings(), [event("end")], [], None, 99)
    return shot.encode()


def test_an_event_has_a_snapshot_a_clip_and_a_few_crops():
    shots = shots_of(walk(110, range(40, 110)), events={"update_s": 0.3})
    assert sorted(shot.kind for shot in shots) == ["clip", *["crop"] * 3, "snapshot"]
    assert [(shot.kind, shot.message.type) for shot in shots[:2]] == [("crop", "start"), ("snapshot", "start")]
    assert [picture.shape for picture in pictures_in(shots[1].encode())] == [(720, 960, 3)]


def stills_of(messages, pixels, **settings):
    collector = EvidenceCollector(Privacy(PrivacyRules.of(WatchSettings())))
    steps = (collector.collect(EvidenceSettings(**settings), [one], [], Frame(pixels, 0), 0) for one in messages)
    return [shot for shots in steps for shot in shots if shot.kind != "clip"]


@pytest.mark.parametrize(("size", "window", "side"), [(4, 40, 40), (50, 90, 90), (177, 319, 319), (250, 450, 320)])
def test_a_close_up_is_a_square_of_the_frames_own_pixels_with_nothing_drawn(size, window, side):
    pixels = cv2.resize(np.random.default_rng(0).integers(0, 255, (120, 160), np.uint8), SIZE)
    start = event(box=(320 - size // 2, 239, size, 2), frame_size=SIZE)
    (picture,) = pictures_in(stills_of([start], pixels)[0].encode())
    left, top = 320 - size // 2 + (size - window) // 2, 239 + (2 - window) // 2
    expected = cv2.resize(pixels[top : top + window, left : left + window], (side, side), interpolation=cv2.INTER_AREA)
    assert np.abs(picture[..., 1].astype(int) - expected).max() < 20


@pytest.mark.parametrize(
    ("crops", "expected"), [(6, [6, 7, 8, 30, 45, 68, 150]), (1, [6, 150]), (0, [])], ids=["six", "one", "none"]
)
def test_more_close_ups_follow_as_a_target_comes_nearer_and_when_it_is_confirmed(crops, expected):
    messages = [
        event("update" if size > 6 else "start", box=(9, 9, 2, size), frame_size=SIZE, confirms=size == 150 or None)
        for size in range(6, 300)
    ]
    shots = stills_of(messages, np.zeros(SIZE[::-1], np.uint8), crops=crops)
    assert [shot.message.box[3] for shot in shots if shot.kind == "crop"] == expected
    assert [shot.message.box[3] for shot in shots if shot.kind == "snapshot"] == [6, 150]


def test_pictures_can_be_turned_off():
    assert shots_of(walk(), evidence={"pictures": False}) == []


@pytest.mark.parametrize("shake_px", [0, 4])
def test_no_kind_of_picture_shows_a_privacy_zone(shake_px, monkeypatch):
    monkeypatch.setattr("farwatch.edge.evidence.pictures._LEAST_CLOSE_UP_PX", 80)  # so that it reaches the zone
    jolts = np.random.default_rng(0).integers(-shake_px, shake_px + 1, (70, 2))
    open_shots, private_shots = (
        shots_of(passing(aim=jolts.__getitem__), zones=zones, events={"update_s": 0.3}) for zones in ({}, ZONES)
    )
    assert {shot.kind for shot in open_shots if magenta(shot.encode())} == {"snapshot", "crop", "clip"}
    assert {shot.kind for shot in private_shots} == {"snapshot", "crop", "clip"}
    assert magenta(*(shot.encode() for shot in private_shots)) == 0


@pytest.mark.parametrize("fps", [3, 10, 30])
def test_a_clip_shows_the_target_moving_for_about_three_seconds_from_before_the_start(fps):
    clip = clip_of_a_dot(fps, noise=6)
    with av.open(io.BytesIO(clip)) as container:
        video = container.streams.video[0]
        assert (video.codec.name, video.pix_fmt, len(clip) < 60_000) == ("h264", "yuv420p", True)
        assert 2.6 <= container.duration / av.time_base <= 3.6
    lefts = [cv2.boundingRect(np.uint8(picture[..., 1] > 200)) for picture in pictures_in(clip)]
    assert all(20 <= width <= 34 for _, _, width, _ in lefts)  # one dot, enlarged about three times
    assert np.all(np.diff([left for left, *_ in lefts]) > 0)
    assert lefts[-1][0] - lefts[0][0] > 2.5 * 20 * 320 / 96


def test_a_clip_does_not_claim_a_privacy_zone_that_was_removed_while_it_ran():
    privacy = Privacy(PrivacyRules.of(WatchSettings(zones=ZONES)))
    collector, frame = EvidenceCollector(privacy), Frame(next(passing()), 0)
    stills = collector.collect(EvidenceSettings(), [event(frame_size=(frame.width, frame.height))], [], frame, 0)
    privacy.obey(PrivacyRules.of(WatchSettings()))
    (clip,) = collector.collect(EvidenceSettings(), [], [], frame, 9)
    assert [len(label_of(shot.encode()).masked) for shot in (*stills, clip)] == [1, 1, 0]


def test_an_event_that_ends_at_once_still_has_its_clip():
    assert len(pictures_in(clip_of_a_dot(10, ends_after_s=0))) > 1


def test_a_camera_with_a_frame_in_ten_seconds_gives_a_short_clip():
    with av.open(io.BytesIO(clip_of_a_dot(0.1, ends_after_s=30))) as container:
        assert container.duration / av.time_base < 3


def snapshot_of(pixels, box, **fields):
    photographer = Photographer(MaskedFrame(Frame(pixels, 0)))
    return snapshot(photographer.view, photographer.crop(box), event(box=box, frame_size=pixels.shape[::-1], **fields))


@pytest.mark.parametrize("corner", [(0, 0), (4852, 0), (2400, 1600), (4852, 3236)])
def test_a_tiny_target_is_enlarged_in_a_picture_that_suits_a_phone(corner):
    pixels, (x, y) = np.full((3248, 4864), 100, np.uint8), corner
    pixels[y : y + 12, x : x + 12] = 255
    picture = snapshot_of(pixels, Box(x, y, 12, 12))
    assert picture.shape[1] == 960
    assert cv2.boundingRect(cv2.erode((picture.min(axis=2) > 200).astype(np.uint8), np.ones((9, 9))))[2] >= 50


@pytest.mark.parametrize(("position", "bar_px"), [(None, 10), (Position(bearing_deg=0, height_m=1.8), 2 / 1.8 * 12)])
def test_a_snapshot_has_a_true_scale_and_names_its_camera_and_time(monkeypatch, position, bar_px):
    written, box = [], Box(50, 50, 6, 12)
    monkeypatch.setattr(cv2, "putText", lambda _, text, *args: written.append(text))
    picture = snapshot_of(np.full(SIZE[::-1], 100, np.uint8), box, position=position, time="2026-06-01T22:00:03+02:00")
    assert written == ["2 m" if position else "10 px", "cam", "2026-06-01 20:00:03 UTC"]
    x, y, width, height = inset_place(box, SIZE)
    assert np.sum(picture[y + height - 10, x : x + width].min(axis=1) == 255) == pytest.approx(bar_px * 320 / 56, abs=4)
