"""One object's passage. It follows one track at a time, and outlasts it."""

import copy

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.events import EventSettings
from farwatch.edge.events.confirm import Run, find_run
from farwatch.edge.events.tracks import Track
from farwatch.edge.protocol.events import EndReason
from farwatch.edge.protocol.payload import new_id

_NEAR_PX, _IN_STEP_PX = 16, 64
_SPEED_DOUBT = 2.0  # a target that is out of sight may have stopped, or gone up to this many times as fast
_COURSE_DOUBT = 0.25  # and this share of the way to one side


class Event:
    def __init__(self, track: Track, run: Run, now: float, bar: float) -> None:
        self.id, self.bar = new_id(), bar
        """The strength that it had to pass: 1, or less if it was found by its unbroken run."""
        self.track, self.path = track, copy.deepcopy(track.path)
        self.first_seen_at, self.started_at, self.announced_at = track.first_seen_at, now, now
        self.peak_score = track.sighting.score
        self.margin = 1.001
        """The strength that `min_frames` sightings of one track have reached. An unbroken run was just enough."""
        self.zones: dict[str, None] = {}
        """An ordered set of the zones that it has been in."""
        self.updates = 0
        self.chip_scores: NDArray[np.float64] = np.empty((0, 0))
        """Of the frame in which the target was last seen."""
        self.take_over(track, run)

    def take_over(self, track: Track, run: Run) -> None:
        if track is not self.track:
            self.release()
        self.track, track.claimed, track.reported, track.beside = track, True, True, None
        self._note_run(run)

    def release(self) -> None:
        self.track.claimed = False
        self.track.restart()

    def follow(self, rules: EventSettings, chip_scores: NDArray[np.float64]) -> None:
        """Take in the track's newest sighting."""
        self.chip_scores = chip_scores
        self.path.extend(self.track.sighting.position)
        self.peak_score = max(self.peak_score, self.track.sighting.score)
        if len(strengths := self.track.history["strength"]) >= rules.min_frames:
            self.margin = max(self.margin, float(np.partition(strengths, -rules.min_frames)[-rules.min_frames]))
        if run := find_run(self.track, rules):
            self._note_run(run)

    def could_continue_as(self, track: Track, run: Run) -> bool:
        """Whether a new track is this target again, after a pause or a bush."""
        if not self.track.missed_frames and abs(self.track.velocity) > abs(run.velocity) / 2:
            return False
        if track.beside == self.id:
            return True
        way = _SPEED_DOUBT * self._velocity * (track.seen_at - self._moved_at)
        offset = run.recent_position - self.track.sighting.position
        along = min(max((offset / way).real, 0), 1) * way if way else 0
        size = max(self.track.sighting.box.size, track.sighting.box.size)
        return abs(offset - along) <= _NEAR_PX + size + _COURSE_DOUBT * abs(along)

    def includes(self, track: Track, run: Run) -> bool:
        """Whether a track is another piece of this target, or something that goes along with it."""
        if self.track.missed_frames:
            return False
        own, other = self.track.sighting.box, track.sighting.box
        size = max(own.size, other.size)
        in_step = abs(run.velocity - self._velocity) <= abs(self._velocity) / 2
        return own.gap_to(other) <= (max(_IN_STEP_PX, size) if in_step else max(_NEAR_PX, size / 2))

    def end_reason(self, rules: EventSettings, frame_size: tuple[int, int], now: float) -> EndReason | None:
        if self.track.is_lost(now, rules.lost_s):
            if self._was_leaving(*frame_size):
                return "left"
            if now - self.track.seen_at >= rules.lost_s:
                return "lost"
        elif not self.track.missed_frames and now - self._moved_at >= rules.still_s:
            return "still"
        return "max_duration" if now - self.started_at >= rules.max_duration_s else None

    def _note_run(self, run: Run) -> None:
        self._velocity, self._moved_at = run.velocity, self.track.seen_at

    def _was_leaving(self, width: int, height: int) -> bool:
        """Whatever next comes in at that edge is a new event."""
        x, y, box_width, box_height = self.track.sighting.box
        step = self._velocity * 0.5
        dx, dy = (part if abs(part) > abs(step) / 3 else 0 for part in (step.real, step.imag))
        return (
            (dx < 0 and x + dx <= 0)
            or (dy < 0 and y + dy <= 0)
            or (dx > 0 and x + box_width + dx >= width)
            or (dy > 0 and y + box_height + dy >= height)
        )
