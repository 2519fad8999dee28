"""A training clip is a window on some footage for a few seconds, varied at random, with figures pasted in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.events.attention import ROUND_S
from farwatch.edge.frame import Box, Frame, Pixels
from farwatch.tools.synthetic.ground import log_uniform
from farwatch.tools.synthetic.intruders import Intruder
from farwatch.tools.synthetic.lookalikes import LOOKALIKES
from farwatch.tools.synthetic.nuisances import NUISANCES, Effect, Episode
from farwatch.tools.train import camera
from farwatch.tools.train.cast import Cast, Figures
from farwatch.tools.train.footage import SHRINKAGE, Footage
from farwatch.tools.train.real_targets import RealTarget

Option = TypeVar("Option")

# Each with how often it is chosen.
_ROUNDS = {48: 90, 130: 10}
_RATES = {0.1: 2, 0.3: 2, 1: 7, 2: 4, 3: 13, 5: 52, 7: 3, 10: 11, 15: 3, 30: 3}
_WINDOWS = {(320, 240): 50, (544, 224): 30, (640, 400): 20}
_FLIPS = {None: 4, 1: 4, 0: 1, -1: 1}  # as OpenCV numbers them: sideways, upside down and both
_EFFECTS = dict.fromkeys(NUISANCES, 2) | dict.fromkeys(LOOKALIKES, 4)
_EFFECTS |= dict.fromkeys(("drifting-snow", "dust", "caption", "broken-cloud"), 7)
_EFFECTS |= dict.fromkeys(("cloud-shadows", "headlights", "shake"), 5)
_DRILLS = {name: _EFFECTS[name] for name in (*NUISANCES, "broken-cloud")}

_BEHIND = "broken-cloud", "surf"
_IN_COLOUR = "infrared", "keyframes"
_SPARE_PX, _LEAST_SIDE_PX = 64, 176
_WEATHER_PICTURES = 50


class TrainingFrame(NamedTuple):
    frame: Frame
    changes: list[float]
    """By how much each intruder has changed the picture."""
    targets: list[RealTarget]
    """The footage's own."""


class TrainingClip:
    def __init__(
        self,
        footage: Footage,
        random: np.random.Generator,
        empty_footage: Sequence[Footage],
        figures: Figures,
        *,
        is_drill: bool = False,
    ) -> None:
        """The weather of any of `empty_footage` may be laid over it. A drill has one of the everyday nuisances."""
        self.footage, self._random, is_empty = footage, random, not footage.targets
        self.fps = _choice(random, _RATES) if footage.is_generated else min(_choice(random, _RATES), 2 * footage.fps)
        self.seconds = _choice(random, _ROUNDS) * max(ROUND_S, 1 / self.fps)
        self._times = self._frame_times()
        self._place_window()

        is_thermal = is_empty and random.random() < (0.25 if footage.is_generated else 0.06)
        self._gain = log_uniform(random, 0.15, 0.6) if is_thermal else log_uniform(random, 0.6, 1.6)
        self._gain *= -1 if random.random() < 0.25 else 1
        self._brightness = 128 * (1 - self._gain) + random.normal(-40 * is_thermal, 12)
        noise = log_uniform(random, 0.6, 5) if footage.is_generated or random.random() < 0.35 else 0
        spare = self.height + _SPARE_PX, self.width + _SPARE_PX
        self._noise = np.rint(noise * random.standard_normal(spare, np.float32)).astype(np.int8) if noise else None
        has_weather = bool(empty_footage) and random.random() < 0.15
        self._weather = None
        if has_weather:
            self._weather = self._weather_of(empty_footage[int(random.integers(len(empty_footage)))])

        self._behind: list[Effect] = []
        self._effects: list[Effect] = []
        has_nuisance = is_empty and (is_drill or random.random() < (0.75 if footage.is_generated else 0.27))
        self.nuisance = _choice(random, _DRILLS if is_drill else _EFFECTS) if has_nuisance else None
        if self.nuisance:
            (self._behind if self.nuisance in _BEHIND else self._effects).append(self._effect_of(self.nuisance))
        is_relit = is_empty and random.random() < 0.07
        if is_relit:
            self._effects.append(camera.relighting(random, self.seconds))
        self.is_plain = not (has_nuisance or has_weather or is_relit or is_thermal or footage.is_generated)
        """Whether all that moves in it, but for the intruders, is the footage's own."""
        blur_px = log_uniform(random, 0.7, 3.5) if is_thermal else random.uniform(0.5, 1.1) * (random.random() < 0.2)
        is_stretched = is_thermal and random.random() < 0.55
        self._add_camera(blur_px, is_stretched)

        cast = Cast(
            random, self.width, self.height, self.fps, self._times[0], self.seconds, figures, blur_px, is_thermal
        )
        self.intruders = self._intruders(cast, is_calm=footage.is_generated and not (has_nuisance or has_weather))
        if is_stretched and random.random() < 0.7:  # one warm body then changes the whole picture as it comes and goes
            self.intruders = [replace(each, contrast=random.uniform(60, 170)) for each in cast.party()]

    @property
    def first_s(self) -> float:
        return self._times[0]

    def frames(self) -> Iterator[TrainingFrame]:
        random, footage, last = self._random, self.footage, len(self.footage.pictures) - 1
        speed = log_uniform(random, 0.2, 2) if random.random() < 0.5 else 1
        strides = (np.diff(self._times, prepend=self.first_s) * footage.fps * speed).clip(1, max(last / 24, 1))
        places = strides.cumsum()
        places += self._middle_index - places[len(places) // 2]
        for count, (time, place) in enumerate(zip(self._times, places, strict=True)):
            index = abs((round(place) + last) % max(2 * last, 1) - last)  # to and fro
            picture = self._cut(index)
            for effect in self._behind:
                picture = effect(picture, time)
            changes = [intruder.paint(picture, time) for intruder in self.intruders]
            if self._weather is not None:
                picture = _added(picture, self._weather[count % len(self._weather)])
            if self._noise is not None:
                top, left = random.integers(_SPARE_PX, size=2)
                picture = _added(picture, self._noise[top : top + self.height, left : left + self.width])
            for effect in self._effects:
                picture = effect(picture, time)
            targets = [self._moved(target) for target in footage.targets[index]] if footage.targets else []
            yield TrainingFrame(Frame(np.ascontiguousarray(picture), time), changes, targets)

    def _frame_times(self) -> list[float]:
        """The scene has been learned by time 0."""
        lead_frames, lead_s = int(self._random.choice([8, 8, 16, 31])), 1 / self.fps
        if self._random.random() < 0.25 and self.footage.fps > self.fps:
            lead_frames, lead_s = 31, 1 / self.footage.fps
        lead = [-lead_s * frames for frames in range(lead_frames, 0, -1)]
        return lead + [index / self.fps for index in range(round(self.seconds * self.fps))]

    def _place_window(self) -> None:
        """Choose where and when. In footage with targets, that is around one of them."""
        random, footage = self._random, self.footage
        count, rows, columns = footage.pictures.shape
        self._scale = log_uniform(random, 0.25, 1.8) if random.random() < 0.6 else 1
        self._scale = max(self._scale, min(_LEAST_SIDE_PX / min(rows, columns), 1))
        width, height = _choice(random, _WINDOWS)
        self.width = int(min(width, columns * self._scale)) // 2 * 2
        self.height = int(min(height, rows * self._scale)) // 2 * 2
        size = np.array([self.width, self.height])
        room = np.array([columns, rows]) * self._scale - size
        corner, self._middle_index = random.random(2) * room, random.uniform(0, count)
        if footage.appearances:
            self._middle_index, target = footage.appearances[random.integers(len(footage.appearances))]
            centre = self._scale * np.array([target.label.centre.real, target.label.centre.imag])
            corner = np.clip(centre - size * random.uniform(0.25, 0.75, 2), 0, room)
        self._corner = np.floor(corner)

        is_wide = self._scale < 0.45 and footage.small_pictures is not None
        source = footage.small_pictures if is_wide and footage.small_pictures is not None else footage.pictures
        step = 1 / self._scale / (SHRINKAGE if is_wide else 1)
        (left, top), (right, bottom) = np.rint(step * np.array([self._corner, self._corner + size])).astype(int)
        self._window = source[:, top:bottom, left:right]
        self._flip = None if footage.targets else _choice(random, _FLIPS)

    def _cut(self, index: int) -> Pixels:
        window = cv2.resize(self._window[index], (self.width, self.height))
        window = window if self._flip is None else cv2.flip(window, self._flip)
        return np.asarray(cv2.addWeighted(window, self._gain, window, 0, self._brightness), np.uint8)

    def _moved(self, target: RealTarget) -> RealTarget:
        def moved(box: Box) -> Box:
            centre = self._scale * box.centre - complex(*self._corner)
            return Box.around(centre, self._scale * complex(box.width, box.height))

        return target._replace(label=moved(target.label), outline=target.outline and moved(target.outline))

    def _weather_of(self, footage: Footage) -> NDArray[np.int8]:
        """What moves in a window of an empty clip."""
        count, rows, columns = footage.pictures.shape
        stride = max(round(footage.fps * ROUND_S / 2), 1)
        spans = (count, stride * _WEATHER_PICTURES), (rows, self.height), (columns, self.width)
        starts = [self._random.integers(max(room - length, 0) + 1) for room, length in spans]
        window = tuple(slice(start, start + length) for start, (_, length) in zip(starts, spans, strict=True))
        pictures = footage.pictures[window][::stride]
        usual = pictures[::5].mean(axis=0, dtype=np.float32).astype(np.int16)
        changes = (pictures - usual).clip(-127, 127).astype(np.int8)
        more = (0, 0), (0, self.height - changes.shape[1]), (0, self.width - changes.shape[2])
        return np.pad(changes, more, "reflect")

    def _effect_of(self, nuisance: str) -> Effect:
        random = self._random
        # Its own clock runs faster or slower than the clip's, and much slower at the lowest rates.
        pace = log_uniform(random, 0.6, 1.5) * min(self.fps, 1)
        onset_s, is_brief = random.uniform(-0.1, 0.35) * self.seconds, random.random() < 0.3
        seconds = pace * self.seconds * (random.uniform(0.25, 0.5) if is_brief else 1.2)
        episode = Episode(self.width, self.height, max(self.fps / pace, 1), seconds, random)
        effect = (NUISANCES | LOOKALIKES)[nuisance](episode)
        if nuisance in _IN_COLOUR:
            return lambda picture, time: effect(np.dstack([picture] * 3), pace * (time - onset_s))[..., 1]
        return lambda picture, time: effect(picture, pace * (time - onset_s))

    def _add_camera(self, blur_px: float, is_stretched: bool) -> None:
        random = self._random
        if blur_px:
            self._effects.append(camera.softness(blur_px))
        if is_stretched:
            self._effects.append(camera.thermal_range(random))
        is_compressed = random.random() < 0.2
        if random.random() < (0.4 if is_compressed else 0.08):
            self._effects.append(camera.drifting_exposure(random, self.seconds))
        if is_compressed:
            self._effects.append(camera.compression(self.width, self.height, random))

    def _intruders(self, cast: Cast, *, is_calm: bool) -> list[Intruder]:
        random = self._random
        if self.footage.targets:
            return [intruder for _ in range(random.integers(3)) for intruder in cast.party()]
        if random.random() < 0.03 and self.fps >= 3:
            return cast.crowd()
        most = 4 if self.footage.is_generated else 5 + self.width * self.height // 40_000
        intruders = [intruder for _ in range(random.integers(most + 1)) for intruder in cast.party()]
        if is_calm and self.fps >= 3 and random.random() < 0.5:
            intruders.append(cast.strobe())
        if self.fps >= 5 and random.random() < (0.5 if is_calm else 0.1):
            intruders += [cast.bird() for _ in range(2)]
        return intruders


def _choice(random: np.random.Generator, weights: Mapping[Option, int]) -> Option:
    return [*weights][random.choice(len(weights), p=np.array([*weights.values()]) / sum(weights.values()))]


def _added(picture: Pixels, change: NDArray[np.int8]) -> Pixels:
    return np.asarray(cv2.add(picture, change, dtype=cv2.CV_8U), np.uint8)
