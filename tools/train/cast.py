"""The intruders of a training clip: of every size, on every course, alone, in groups and in crowds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from farwatch.tools.synthetic.figures import figure, plain_figure
from farwatch.tools.synthetic.ground import log_uniform
from farwatch.tools.synthetic.intruders import COURSES, Course, Intruder, in_place, placed, straight
from farwatch.tools.synthetic.sprites import Sprite

Figures = Sequence[Sequence[Sequence[Sprite]]]
"""Real ones: for each clip, the poses of each figure that was cut from it."""

_COURSES = [*COURSES.values(), COURSES["crossing"], COURSES["head-on"], in_place]
_COURSES += [straight(0.6, 2), straight(4, 14), straight(4, 14), straight(90, 450)]
_SIZES_PX, _SIZE_SHARES = [(2, 7), (7, 36), (36, 90), (90, 420)], [0.07, 0.73, 0.12, 0.08]
_USUAL_PX = 28  # the courses have the speeds of a target of about this size
_LEAST_SOFT_SIZES = 4  # times the lens's blur. Anything smaller is washed out


@dataclass(frozen=True)
class Cast:
    random: np.random.Generator
    width: int
    height: int
    fps: float
    first_s: float
    """The time of the first frame. The scene has been learned by 0."""
    seconds: float
    figures: Figures
    blur_px: float
    is_warm: bool
    """As a thermal camera sees them: mostly brighter than the ground, and with little pattern."""

    def party(self) -> list[Intruder]:
        """One intruder, or now and then a group that keeps together."""
        random = self.random
        size_px = log_uniform(random, *_SIZES_PX[random.choice(len(_SIZES_PX), p=_SIZE_SHARES)])
        size_px = min(max(size_px, _LEAST_SOFT_SIZES * self.blur_px), 1.1 * max(self.width, self.height))
        seconds = random.uniform(0.25, 0.7) * self.seconds
        start_s, make = random.uniform(0, self.seconds - 0.7 * seconds), _COURSES[random.integers(len(_COURSES))]
        is_large, luck = size_px > 60, random.random()
        waits, is_early = luck < 0.08, 0.08 <= luck < 0.22
        if waits:  # it is part of the learned scene, until it sets off
            make, start_s, seconds = straight(0.7, random.choice([2, 2, 15])), 0.1 * self.seconds, self.seconds
        elif is_early:  # it moves while the scene is learned
            start_s, seconds = self.first_s, seconds - self.first_s
        course = self._course(make, seconds, size_px)
        if not (waits or is_early) and random.random() < (0.6 if is_large else 0.15):
            course = self._from_the_edge(course, size_px)
        offsets = [0j]
        if random.random() < 0.06 and not is_large:
            apart = random.uniform(20, 110) * np.exp(1j * random.normal(0, 0.5))
            offsets += [k * apart + complex(*random.normal(0, 5, 2)) for k in (1, -1, 2, -2)[: random.integers(1, 5)]]
        party = [self._intruder(size_px, Course(course.places + by, course.growth), start_s, seconds) for by in offsets]
        return [replace(intruder, waits=True, shown=lambda _: 1) for intruder in party] if waits else party

    def crowd(self) -> list[Intruder]:
        """A busy street, which is busy from the first frame on."""
        random, size_px, crowd = self.random, log_uniform(self.random, 12, 50), []
        for _ in range(random.integers(10, 22)):
            start_s = max(random.uniform(self.first_s - self.seconds / 2, 0.7 * self.seconds), self.first_s)
            seconds, own_px = random.uniform(0.5, 1) * self.seconds, size_px * random.uniform(0.6, 1.4)
            crowd.append(self._intruder(own_px, self._course(straight(5, 35), seconds, own_px), start_s, seconds))
        return crowd

    def bird(self) -> Intruder:
        """It darts through in about a second."""
        random, seconds = self.random, log_uniform(self.random, 0.6, 1.6)
        speed, start_s = self.width / seconds, random.uniform(0, self.seconds - seconds)
        course = placed(straight(0.6 * speed, 1.1 * speed)(random, seconds), self.width, self.height, random)
        bird = self._intruder(log_uniform(random, 4, 16), course, start_s, seconds)
        contrast = log_uniform(random, 30, 140) * (-1 if random.random() < 0.75 else 1)
        return replace(bird, contrast=contrast, smear_s=bird.smear_s / 3, shown=lambda _: 1)

    def strobe(self) -> Intruder:
        random = self.random
        period, lit = max(round(random.uniform(0.5, 2) * self.fps), 2), max(random.uniform(0, 0.2) * self.fps, 1)
        course = placed(straight(4, 30)(random, self.seconds), self.width, self.height, random)
        looks = plain_figure(random), log_uniform(random, 2, 6), random.uniform(50, 200), course
        return Intruder(*looks, 0, self.seconds, shown=lambda age_s: round(age_s * self.fps) % period < round(lit))

    def _course(self, make: Callable[[np.random.Generator, float], Course], seconds: float, size_px: float) -> Course:
        random = self.random
        pace = min(self.fps * random.uniform(1, 3) / 3, 1)  # at low rates, targets are far and slow
        course, nearness = make(random, seconds * pace), max(size_px / _USUAL_PX, 1) ** random.uniform(0.4, 1)
        return placed(Course(nearness * course.places, course.growth), self.width, self.height, random)

    def _from_the_edge(self, course: Course, size_px: float) -> Course:
        way = course.places[-1] - course.places[0]
        if abs(way.real) < size_px:
            return course
        start = -size_px / 2 if way.real > 0 else self.width + size_px / 2
        return Course(course.places + (start - course.places[0].real), course.growth)

    def _intruder(self, size_px: float, course: Course, start_s: float, seconds: float) -> Intruder:
        random = self.random
        is_plain, is_real = random.random() < 0.1, bool(self.figures) and random.random() < 0.4
        if is_plain:
            poses = plain_figure(random)
        elif is_real:
            from_one_clip, facing = self.figures[int(random.integers(len(self.figures)))], random.choice([-1, 1])
            poses = [pose[:, ::facing] for pose in from_one_clip[int(random.integers(len(from_one_clip)))]]
        else:
            poses = figure(random)
        contrast = log_uniform(random, 16, 70) if random.random() < 0.7 else log_uniform(random, 10, 190)
        if size_px > 36 and random.random() < 0.25:  # what is large shows even when it is faint
            contrast = log_uniform(random, 6, 20)
        contrast *= 1 if random.random() < (0.85 if self.is_warm else 0.5) else -1
        is_still = np.abs(course.places - course.places[0]).max() < 8
        if is_still and (is_plain or size_px < 7):
            contrast = min(contrast, 60)  # or it would be a lamp
        spread = random.choice([0.15, 0.4, 0.7]) * random.uniform(15, 70)
        if self.is_warm or random.random() < 0.35:
            spread = abs(contrast) * random.uniform(0.1, 0.45)
        smear_s = random.uniform(0, 0.03) * (random.random() < 0.5)
        timing = start_s, start_s + seconds, random.random() < 0.6, smear_s, self._occlusion(seconds)
        pattern = np.array([spread, 1], np.float32)
        return Intruder([pose * pattern for pose in poses], size_px, contrast, course, *timing)

    def _occlusion(self, seconds: float) -> Callable[[float], float]:
        """Some come over a rise, and some pass behind things."""
        luck, share = self.random.random(), self.random.uniform(0.1, 0.5)
        if luck < 0.12:
            return lambda age_s: age_s / (share * seconds)
        if luck < 0.2:
            return lambda age_s: not share < age_s / seconds < share + 0.12
        return lambda _: 1
