"""The event code on score maps that a test paints, with no detector and no pictures."""

from datetime import datetime, timedelta, timezone

import numpy as np

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.events.finder import EventFinder, Moment
from farwatch.edge.system.clock import WallTime

MONDAY_NOON = datetime(2026, 6, 1, 12, tzinfo=timezone.utc)


class PaintedCells:
    """Strengths are multiples of the threshold."""

    cell_px, resting = 4, 0.0

    def __init__(self, size=(1280, 720), fps=5, start=MONDAY_NOON, explain=False, **settings):
        (self.width, self.height), self.fps, self.start = size, fps, start
        watched = WatchSettings.model_validate(settings)
        self.threshold = watched.threshold
        self.finder = EventFinder(self, watched, self.threshold, explain=explain)
        self.frame, self.armed, self.trusted, self.outline = 0, True, True, 0.2
        self.changes, self.news, self.objections = [], [], set()

    def cell_scores(self, rows, columns):
        return self.cells[rows, columns]

    def cells_above(self, score):
        return self.cells > score

    def sharpness(self, _place):
        return self.outline

    def was_restless(self, _place):
        return False

    def unwrapped(self, sightings):
        return sightings

    def show(self, *places, strength=8.0, size=12, floor=0.0):
        """One frame, with a round patch at each place, x + yj."""
        self.cells = np.zeros((-(-self.height // 4), -(-self.width // 4))) + floor
        for place, peak in zip(places, np.broadcast_to(strength, len(places)), strict=True):
            down, across = (np.arange(side) * 4 + 2 for side in self.cells.shape)
            down, across = (np.exp(-(((a - b) / size * 2) ** 2)) for a, b in ((down, place.imag), (across, place.real)))
            self.cells = np.maximum(self.cells, peak * np.outer(down, across))
        self.cells *= self.threshold
        self.frame += 1
        now = self.frame / self.fps
        wall = WallTime(self.start + timedelta(seconds=now), self.trusted)
        found = self.finder.update(Moment(self.cells, now, wall, self, self.armed))
        self.changes += [(now, change) for change in found.changes]
        self.news += found.news
        self.objections |= {rejection.objection for rejection in found.rejections}

    def walk(self, *places, velocity=20, seconds=3, **looks):
        """Move from each place at so many pixels a second. Return where the first one stops."""
        for step in range(1, round(seconds * self.fps) + 1):
            self.show(*(place + velocity * step / self.fps for place in places), **looks)
        return places[0] + velocity * seconds if places else None

    def wait(self, seconds):
        self.walk(seconds=seconds)

    def times(self, kind):
        return [now for now, change in self.changes if change.type == kind]

    @property
    def events(self):
        return [change.event for _, change in self.changes if change.type == "start"]

    @property
    def endings(self):
        return [change.reason for _, change in self.changes if change.type == "end"]
