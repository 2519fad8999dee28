"""A take is a few seconds of training video: a window on some footage, varied at random, with figures pasted in."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple, TypeVar

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.events.attention import ROUND_S
from farwatch.edge.frame import Frame, Pixels
from farwatch.tools.evaluation.truth import Box
from farwatch.tools.synthetic.figures import figure, plain_figure
from farwatch.tools.synthetic.ground import log_uniform
from farwatch.tools.synthetic.intruders import COURSES, Course, Intruder, in_place, placed, straight
from farwatch.tools.synthetic.lookalikes import LOOKALIKES
from farwatch.tools.synthetic.nuisances import NUISANCES, Effect, Episode
from farwatch.tools.train.footage import Footage

Option = TypeVar("Option")
Weather = NDArray[np.int8]
"""Pictures of what moves in one clip, to lay over another."""

_ROUNDS = 56
_RATES = {0.1: 2, 0.3: 2, 1: 8, 2: 4, 3: 14, 5: 52, 7: 3, 10: 13, 20: 2}  # and how often, in frames a second
_WINDOWS = {(320, 240): 70, (480, 288): 22, (640, 400): 8}
_COURSES = [*COURSES.values(), COURSES["head-on"], in_place, straight(0.6, 2), straight(4, 14), straight(90, 450)]
_EFFECTS = [*NUISANCES.values(), *LOOKALIKES.values(), *LOOKALIKES.values()]
_EFFECTS += [LOOKALIKES["lamps"], LOOKALIKES["drifting-snow"], NUISANCES["clock"], NUISANCES["cloud-shadows"]]
_EFFECTS += [LOOKALIKES["surf"], LOOKALIKES["surf"], LOOKALIKES["plants"], LOOKALIKES["housing-drops"]]
_BEHIND = LOOKALIKES["broken-cloud"], LOOKALIKES["surf"]
_SPARE_PX = 64


class Shot(NamedTuple):
    frame: Frame
    changes: list[float]
    """By how much each intruder has changed the picture."""
    boxes: list[Box]
    """Of the footage's real targets."""


class Take:
    def __init__(self, footage: Footage, random: np.random.Generator, weathers: Sequence[Weather] = ()) -> None:
        self.footage, self._random, is_empty = footage, random, not footage.boxes
        self.fps = _choice(random, _RATES) if footage.is_generated else min(_choice(random, _RATES), 2 * footage.fps)
        self._frame_window()
        self._pace = min(self.fps * random.uniform(1, 3) / 3, 1)  # at low rates, targets are far and slow
        self.seconds = _ROUNDS * max(ROUND_S, 1 / self.fps)
        self._lead_frames, self._lead_s = int(random.choice([9, 16, 31, 45])), 1 / self.fps
        if random.random() < 0.4 and footage.fps > self.fps:
            self._lead_frames, self._lead_s = 31, 1 / footage.fps

        self._gain = log_uniform(random, 0.6, 1.6) * (-1 if random.random() < 0.25 else 1)
        self._is_upended = is_empty and random.random() < 0.2
        self._brightness = 128 * (1 - self._gain) + random.normal(0, 12)
        noise = log_uniform(random, 0.6, 5) if footage.is_generated or random.random() < 0.35 else 0
        spare = self.height + _SPARE_PX, self.width + _SPARE_PX
        self._noise = np.rint(noise * random.standard_normal(spare, np.float32)).astype(np.int8) if noise else None
        self._weather = weathers[int(random.integers(len(weathers)))] if weathers and random.random() < 0.15 else None
        self._behind: list[Effect] = []
        self._effects: list[Effect] = []
        if has_nuisance := is_empty and random.random() < (0.75 if footage.is_generated else 0.2):
            make = _EFFECTS[random.integers(len(_EFFECTS))]
            (self._behind if make in _BEHIND else self._effects).append(self._nuisance(make))
        self.is_plain = not has_nuisance and self._weather is None and not footage.is_generated
        """Whether all that moves in it, but for the intruders, is the footage's own."""
        if random.random() < 0.2:
            softness = random.uniform(0.5, 1.1)
            self._effects.append(lambda picture, _: np.asarray(cv2.GaussianBlur(picture, (0, 0), softness), np.uint8))
        if random.random() < 0.2:
            self._effects.append(_compression(self.width, self.height, int(random.integers(20, 34))))
        count = random.integers(0, 6 + 3 * (self.width > 400)) if is_empty else random.integers(3)
        self.intruders = [intruder for _ in range(count) for intruder in self._party()]
        if footage.is_generated and not has_nuisance and self.fps >= 3 and random.random() < 0.7:
            self.intruders.append(self._strobe())

    def shots(self) -> Iterator[Shot]:
        """Time 0 is where the frames for learning end."""
        random, footage, last = self._random, self.footage, len(self.footage.pictures) - 1
        first, speed = random.uniform(0, last), log_uniform(random, 0.2, 2) if random.random() < 0.5 else 1
        longest_stride = max(last / 30, 1)
        times = [-self._lead_s * frames for frames in range(self._lead_frames, 0, -1)]
        times += [index / self.fps for index in range(round(self.seconds * self.fps))]
        strides = (np.diff(times, prepend=times[0]) * footage.fps * speed).clip(1, longest_stride)
        for count, (time, place) in enumerate(zip(times, first + strides.cumsum(), strict=True)):
            index = abs((round(place) + last) % max(2 * last, 1) - last)  # to and fro
            picture = self._cut(footage.pictures[index])
            for effect in self._behind:
                picture = effect(picture, time)
            changes = [intruder.paint(picture, time) for intruder in self.intruders]
            if self._weather is not None:
                picture = _added(picture, _tiled(self._weather[count % len(self._weather)], picture.shape))
            if self._noise is not None:
                top, left = random.integers(_SPARE_PX, size=2)
                picture = _added(picture, self._noise[top : top + self.height, left : left + self.width])
            for effect in self._effects:
                picture = effect(picture, time)
            boxes = [self._moved(box) for box in footage.boxes[index]] if footage.boxes else []
            yield Shot(Frame(np.ascontiguousarray(picture), time), changes, boxes)

    def _frame_window(self) -> None:
        random, (rows, columns) = self._random, self.footage.pictures[0].shape
        self._zoom = log_uniform(random, 0.35, 1.8) if random.random() < 0.55 else 1
        self._zoom = max(self._zoom, min(192 / min(rows, columns), 1))
        width, height = _choice(random, _WINDOWS)
        self.width, self.height = (
            int(min(wanted, side * self._zoom)) // 2 * 2 for wanted, side in ((width, columns), (height, rows))
        )
        across, down = min(round(self.width / self._zoom), columns), min(round(self.height / self._zoom), rows)
        left, top = random.integers(columns - across + 1), random.integers(rows - down + 1)
        if boxes := [box for boxes in self.footage.boxes for box in boxes]:
            box = boxes[random.integers(len(boxes))]
            left = int(np.clip(box.x - across * random.uniform(0.2, 0.7), 0, columns - across))
            top = int(np.clip(box.y - down * random.uniform(0.2, 0.7), 0, rows - down))
        self._window = slice(top, top + down), slice(left, left + across)

    def _cut(self, picture: Pixels) -> Pixels:
        window: cv2.typing.MatLike = picture[self._window]
        if self._zoom < 0.6:
            window = cv2.blur(window, (2, 2))
        window = cv2.resize(window, (self.width, self.height))
        window = cv2.flip(window, 0) if self._is_upended else window
        return np.asarray(cv2.addWeighted(window, self._gain, window, 0, self._brightness), np.uint8)

    def _moved(self, box: Box) -> Box:
        x, y = box.x - self._window[1].start, box.y - self._window[0].start
        return Box(self._zoom * x, self._zoom * y, self._zoom * box.width, self._zoom * box.height, box.id)

    def _nuisance(self, make: Callable[[Episode], Effect]) -> Effect:
        random = self._random
        # Its own clock runs faster or slower than the take's, and much slower at the lowest rates.
        pace = log_uniform(random, 0.6, 1.5) * min(self.fps, 1)
        onset_s, is_brief = random.uniform(-0.1, 0.35) * self.seconds, random.random() < 0.3
        seconds = pace * self.seconds * (random.uniform(0.25, 0.5) if is_brief else 1.2)
        effect = make(Episode(self.width, self.height, max(self.fps / pace, 1), seconds, random))
        if make in (NUISANCES["infrared"], NUISANCES["keyframes"]):  # these need colour
            return lambda picture, time: effect(np.dstack([picture] * 3), pace * (time - onset_s))[..., 1]
        return lambda picture, time: effect(picture, pace * (time - onset_s))

    def _party(self) -> list[Intruder]:
        """One intruder, or now and then a group that keeps together."""
        random = self._random
        seconds = random.uniform(0.25, 0.65) * self.seconds
        start_s = random.uniform(0, self.seconds - 0.7 * seconds) if random.random() < 0.88 else -0.4 * seconds
        make = _COURSES[random.integers(len(_COURSES))]
        if waits := random.random() < 0.1:  # it is part of the learned scene, until it sets off
            make, start_s, seconds = straight(0.7, random.choice([2, 2, 15])), 0.1 * self.seconds, self.seconds
        course = placed(make(random, seconds * self._pace), self.width, self.height, random)
        offsets = [0j]
        if random.random() < 0.06:
            apart = random.uniform(20, 110) * np.exp(1j * random.normal(0, 0.5))
            offsets += [k * apart + complex(*random.normal(0, 5, 2)) for k in (1, -1, 2, -2)[: random.integers(1, 5)]]
        sizes = [(2, 7), (7, 36), (36, 90), (90, 220)][random.choice(4, p=[0.08, 0.83, 0.07, 0.02])]
        size_px, is_still = log_uniform(random, *sizes), np.abs(course.places - course.places[0]).max() < 8
        party = [
            self._intruder(size_px, Course(course.places + offset, course.growth), start_s, seconds, is_still)
            for offset in offsets
        ]
        return [replace(intruder, waits=True, shown=lambda _: 1) for intruder in party] if waits else party

    def _intruder(self, size_px: float, course: Course, start_s: float, seconds: float, is_still: bool) -> Intruder:
        random, is_plain = self._random, self._random.random() < 0.12
        contrast = log_uniform(random, 16, 70) if random.random() < 0.7 else log_uniform(random, 10, 190)
        contrast *= random.choice([-1, 1])
        poses = plain_figure(random) if is_plain else figure(random)
        if is_still and (is_plain or size_px < 7):
            contrast = min(contrast, 60)  # or it would be a lamp
        pattern = np.array([random.choice([0.15, 0.4, 0.7]) * random.uniform(15, 70), 1], np.float32)
        smear_s = random.uniform(0, 0.03) * (random.random() < 0.5)
        timing = start_s, start_s + seconds, random.random() < 0.6, smear_s, self._occlusion(seconds)
        return Intruder([pose * pattern for pose in poses], size_px, contrast, course, *timing)

    def _occlusion(self, seconds: float) -> Callable[[float], float]:
        """Some come over a rise, and some pass behind things."""
        luck, share = self._random.random(), self._random.uniform(0.1, 0.5)
        if luck < 0.2:
            return lambda age_s: age_s / (share * seconds)
        if luck < 0.3:
            return lambda age_s: not share < age_s / seconds < share + 0.12
        return lambda _: 1

    def _strobe(self) -> Intruder:
        random = self._random
        period, lit = max(round(random.uniform(0.5, 2) * self.fps), 2), max(random.uniform(0, 0.2) * self.fps, 1)
        course = placed(straight(4, 30)(random, self.seconds), self.width, self.height, random)
        looks = plain_figure(random), log_uniform(random, 2, 6), random.uniform(50, 200), course
        return Intruder(*looks, 0, self.seconds, shown=lambda age_s: round(age_s * self.fps) % period < round(lit))


def weather_of(footage: Footage, random: np.random.Generator) -> Weather:
    """What moves in a window of an empty clip, at about five frames a second."""
    rows, columns = footage.pictures[0].shape
    top, left = random.integers(max(rows - 240, 1)), random.integers(max(columns - 320, 1))
    chosen = itertools.islice(footage.pictures, 0, None, math.ceil(footage.fps * ROUND_S / 2))
    pictures = np.array([picture[top : top + 240, left : left + 320] for picture in itertools.islice(chosen, 100)])
    return np.asarray((pictures - np.median(pictures[::5], axis=0).astype(np.int16)).clip(-127, 127), np.int8)


def _choice(random: np.random.Generator, weights: Mapping[Option, int]) -> Option:
    return [*weights][random.choice(len(weights), p=np.array([*weights.values()]) / sum(weights.values()))]


def _added(picture: Pixels, change: NDArray[np.int8]) -> Pixels:
    return np.asarray(cv2.add(picture, change, dtype=cv2.CV_8U), np.uint8)


def _tiled(patch: NDArray[np.int8], shape: tuple[int, ...]) -> NDArray[np.int8]:
    more = [(0, max(wanted - side, 0)) for wanted, side in zip(shape, patch.shape, strict=True)]
    return np.pad(patch, more, "reflect")[: shape[0], : shape[1]]


def _compression(width: int, height: int, quantiser: int) -> Effect:
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt = width, height, "gray"
    encoder.time_base, encoder.gop_size = 1 / Fraction(25), 30
    encoder.options = {"qp": str(quantiser), "preset": "ultrafast", "tune": "zerolatency", "deblock": "0:0"}
    encoder.thread_count = decoder.thread_count = 1

    def effect(picture: Pixels, _time: float) -> Pixels:
        (packet,) = encoder.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "gray"))
        (plane, *_) = decoder.decode(packet)[0].planes
        return np.array(np.asarray(plane).reshape(-1, plane.line_size)[:height, :width], np.uint8)

    return effect
