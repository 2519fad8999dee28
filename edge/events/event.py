"""One object's passage. It follows one track at a time, and outlasts it."""

import copy

import cv2

from farwatch.edge.config.events import EventSettings
from farwatch.edge.events.second_look import Round
from farwatch.edge.events.tracks import Track, Trail
from farwatch.edge.frame import Box
from farwatch.edge.protocol.events import EndReason
from farwatch.edge.protocol.payload import new_id

_NEAR_PX, _IN_STEP_PX = 12, 40
_SPEED_DOUBT = 2.0  # a target that is out of sight may have stopped, or gone up to this many times as fast
_COURSE_DOUBT = 0.25  # and this share of the way to one side
_MOVE_PX, _MOVE_SIZES = 4.0, 0.2
_LOST_FRAMES = 3
_AT_EDGE_PX = 4


class Event:
    def __init__(self, track: Track, box: Box, round_: Round, asked: float, *, is_sequel: bool) -> None:
        """A sequel, whose track has had an event before, leaves out the way so far."""
        self.id, self.asked = new_id(), asked
        """The strictness that it had to meet."""
        self.trail = Trail(track.detection.place) if is_sequel else copy.deepcopy(track.trail)
        self.first_seen_at = round_.now if is_sequel else track.first_seen_at
        self.started_at = self.announced_at = round_.now
        self.peak_score, self.strictness = track.detection.score, 0.0
        """The highest strictness at which it would have started."""
        self.is_confirmed = False
        self.zones: dict[str, None] = {}
        """An ordered set of the zones that it has been in."""
        self.track, self.box = track, box
        self._note_move(round_)
        self.follow(box, round_)

    def follow(self, box: Box, round_: Round) -> None:
        """Take in the track's newest detection."""
        self.detection, self.chip_scores, self.shift = self.track.detection, round_.chip_scores, round_.shift
        self.seen_at = self._present_at = round_.now
        seen = Box.around(self.detection.place + self.shift, self.detection.extent)
        is_inside = self.box.union(seen) == self.box
        is_fragment = is_inside and 2 * seen.width * seen.height < self.box.width * self.box.height
        self.box = self.box if is_fragment else box
        self.trail.extend(self.detection.place)
        self.peak_score = max(self.peak_score, self.detection.score)
        self._velocity, self._absent_frames = self.track.velocity, 0
        if abs(self.detection.place - self._spot.centre) > _MOVE_PX + _MOVE_SIZES * self.box.size:
            self._note_move(round_)
        self._looks, _ = round_.patches(self._spot)

    def miss(self, round_: Round) -> None:
        """A target that has stopped soon surprises no more. It is still there if its spot still looks like it."""
        now, _ = round_.patches(self._spot)
        if 2 * cv2.norm(now, self._looks) < cv2.norm(now, self._ground):
            self._present_at, self._velocity, self._absent_frames = round_.now, 0j, 0
        else:
            self._absent_frames += round_.frames

    def could_continue_as(self, track: Track, box: Box) -> bool:
        """Whether a new track is this target again, after a pause or a bush."""
        if self.seen_at == track.seen_at:
            return False
        if self.box.gap_to(box) < 0:
            return True
        way = _SPEED_DOUBT * self._velocity * (track.seen_at - self.seen_at)
        for offset in (track.origin - self.detection.place, track.detection.place - self.detection.place):
            along = min(max((offset / way).real, 0), 1) * way if way else 0
            if abs(offset - along) <= _NEAR_PX + max(self.box.size, box.size) + _COURSE_DOUBT * abs(along):
                return True
        return False

    def includes(self, track: Track, box: Box) -> bool:
        """Whether a track is another piece of this target, or something that goes along with it."""
        size = max(self.box.size, box.size)
        in_step = abs(track.velocity - self._velocity) <= abs(self._velocity) / 2
        reach = max(_IN_STEP_PX, 1.5 * size) if in_step else max(_NEAR_PX, size / 2)
        return not self._absent_frames and self.box.gap_to(box) <= reach

    def should_yield_to(self, box: Box, *, is_sure: bool) -> bool:
        """Whether a track that this event includes shows the target better: as a whole, or beyond doubt."""
        if box.size > 2 * self.box.size:
            return True
        return is_sure and not self.is_confirmed and 2 * box.size > self.box.size

    def end_reason(self, rules: EventSettings, frame_size: tuple[int, int], now: float) -> EndReason | None:
        if self._absent_frames >= _LOST_FRAMES:
            if now - self._present_at >= min(rules.lost_s, 1) and self._was_leaving(*frame_size):
                return "left"
            if now - self._present_at >= rules.lost_s - 1e-6:
                return "lost"
        elif not self._absent_frames and now - self._moved_at >= rules.still_s:
            return "still"
        return "max_duration" if now - self.started_at >= rules.max_duration_s else None

    def _note_move(self, round_: Round) -> None:
        self._spot, self._moved_at = Box.around(self.track.detection.place, self.track.extent + (4 + 4j)), round_.now
        _, self._ground = round_.patches(self._spot)

    def _was_leaving(self, width: int, height: int) -> bool:
        """Whatever next comes in at that edge is a new event."""
        x, y, box_width, box_height = self.box
        step = self._velocity * 0.5
        dx, dy = (part if abs(part) > max(abs(step) / 3, 1) else 0 for part in (step.real, step.imag))
        return (
            (dx < 0 and x + dx <= _AT_EDGE_PX)
            or (dy < 0 and y + dy <= _AT_EDGE_PX)
            or (dx > 0 and x + box_width + dx >= width - _AT_EDGE_PX)
            or (dy > 0 and y + box_height + dy >= height - _AT_EDGE_PX)
        )
