"""The stored looks of a training clip, followed again by the daemon's own code, as lessons for the judge."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.events import EventSettings
from farwatch.edge.events.following import Follower
from farwatch.kernels.track_features import FEATURES
from farwatch.tools.train.samples import EMPTY, Record
from farwatch.tools.train.twists import Twist

ROW = np.dtype(
    [("features", np.float32, FEATURES), ("target", np.int32), ("track", np.int32)]
    + [(name, np.float32) for name in ("lately", "size_px", "travel_px", "gap_rounds", "share_relit")]
)
LAMP_TRAVEL_PX = 4.0
_BESIDE_ROUNDS = 3  # so soon after a target, its track is neither true nor false
_LEAST_S = EventSettings().min_duration_s - 0.01  # at a high rate, two rounds have enough frames for an event


class Replay(NamedTuple):
    rows: NDArray[np.void]
    """Every track, in each round in which it could have started an event."""
    targets: int
    """How many were pasted."""
    megapixel_seconds: float
    is_plain: bool = True
    nuisance: str | None = None
    is_generated: bool = False
    companions: frozenset[int] = frozenset()
    """The targets that go in a group."""
    is_unfamiliar: bool = False
    """Whether its footage was new to the network that looked."""


def replay(record: Record, twist: Twist, is_unfamiliar: bool) -> Replay:
    rows, sizes = np.array([*_rows(record, twist)], ROW), record.sizes_px
    companions = frozenset(target for target, size in enumerate(sizes) if sizes.count(size) > 1)
    if twist.leader is not None:  # its clutter is taught once, with the whole clip
        rows, companions = rows[rows["target"] == twist.leader], frozenset([twist.leader])
    kind = record.is_plain, record.nuisance, record.is_generated
    return Replay(rows, len(sizes), record.megapixel_seconds, *kind, companions, is_unfamiliar)


def _rows(record: Record, twist: Twist) -> Iterator[tuple[object, ...]]:
    if not record.rounds:
        return
    follower, last_seen, last_on_target = Follower(record.rounds[0][0].profile), dict[int, int](), dict[int, int]()
    for number, round_ in enumerate(record.rounds):
        looks, targets = twist.applied(*round_)
        seen = follower.take(looks, looks.profile.threshold)
        likely = [track for track in seen if track.is_worth_judging]
        told = dict(zip(likely, follower.describe(likely), strict=True))
        for track in seen:
            target = targets[track.detection.look]
            gap_rounds, last_seen[track.number] = number - last_seen.get(track.number, number), number
            if target != EMPTY:
                last_on_target[track.number] = number
            is_false = record.is_empty and number - last_on_target.get(track.number, -99) > _BESIDE_ROUNDS
            is_false &= not twist.glare or track.travel_px < LAMP_TRAVEL_PX  # a lamp never stirs
            if track in told and looks.now - track.first_seen_at > _LEAST_S and (target >= 0 or is_false):
                facts = track.lately, track.size, track.travel_px, gap_rounds, looks.share_relit
                yield told[track], target, track.number, *facts
