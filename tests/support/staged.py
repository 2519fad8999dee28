"""The tracks and the event rules on detections that a test stages, with no detector, network or pictures."""

from datetime import datetime, timedelta, timezone

import numpy as np

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.events.detections import Detection
from farwatch.edge.events.finder import EventFinder
from farwatch.edge.events.peaks import Peaks
from farwatch.edge.events.second_look import Round
from farwatch.edge.events.tracks import Tracker
from farwatch.edge.system.clock import WallTime
from farwatch.kernels.detections import DETECTION

MONDAY_NOON = datetime(2026, 6, 1, 12, tzinfo=timezone.utc)


class StagedView:
    """Every frame is a round. A track's confidence is its latest logit, and strengths are multiples of 3 bits."""

    cell_px = 4

    def __init__(self, size=(1280, 720), fps=5, start=MONDAY_NOON, **settings):
        (self.width, self.height), self.fps, self.start = size, fps, start
        watched = WatchSettings.model_validate(settings)
        self.finder, self.tracker = EventFinder(self, watched, watched.threshold), Tracker(PROFILES["far"])
        self.frame, self.armed, self.trusted = 0, True, True
        self.standing = []
        """Where things stand that are in the picture, but surprise no more."""
        self.changes, self.news, self.objections = [], [], set()

    def patches(self, box):
        is_there = any(abs(place - box.centre) <= box.size for place in (*self._shown, *self.standing))
        return np.full((4, 4), 100 * is_there, np.uint8), np.zeros((4, 4), np.uint8)

    def show(self, *places, strength=8.0, size=12, logit=6.0, step=0j, clutter=()):
        """One round, with a target at each place, x + yj. `clutter` has peaks of strength 2 that get no look."""
        self.frame, self._shown = self.frame + 1, places
        now, scores = self.frame / self.fps, 3 * np.broadcast_to(strength, len(places))
        facts = zip(places, np.broadcast_to(logit, len(places)), scores, strict=True)
        detections = [Detection(place, size * (1 + 1j), step, own, 50, score) for place, own, score in facts]
        tracks = self.tracker.update(np.array(detections, DETECTION), now)
        for track in tracks:
            track.confidence = track.detection.logit if track.detections > 1 else -np.inf
        peaks = Peaks.at_zoom(1, np.array([*places, *clutter], complex), np.array([*scores, *[6.0] * len(clutter)]))
        wall = WallTime(self.start + timedelta(seconds=now), self.trusted)
        found = self.finder.update(
            Round(now, 1, np.zeros((1, 1)), self.patches, tracks, peaks=peaks), wall, armed=self.armed
        )
        self.changes += [(now, change) for change in found.changes]
        self.news += found.news
        self.objections |= {rejection.objection for rejection in found.rejections}

    def walk(self, *places, velocity=20, seconds=3, **looks):
        """Move from each place at so many pixels a second. Return where the first one stops."""
        for step in range(1, round(seconds * self.fps) + 1):
            self.show(*(place + velocity * step / self.fps for place in places), step=velocity / self.fps, **looks)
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
