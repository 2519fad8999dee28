"""The stored looks of a training clip, followed again by the daemon's own code, as lessons for the judge."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.events import EventSettings
from farwatch.edge.events.following import Follower
from farwatch.kernels.track_features import FEATURES
from farwatch.tools.train.samples import EMPTY, Record

ROW = np.dtype(
    [("features", np.float32, FEATURES), ("target", np.int32), ("track", np.int32)]
    + [(name, np.float32) for name in ("lately", "size_px", "travel_px", "gap_rounds", "share_relit")]
)
LAMP_TRAVEL_PX, _BRIGHT_LEVELS = 4.0, 50
_BESIDE_ROUNDS = 3  # so soon after a target, its track is neither true nor false
_RULES = EventSettings()


class Replay(NamedTuple):
    rows: NDArray[np.void]
    """Every track, in each round in which it could have started an event."""
    targets: int
    """How many were pasted."""
    megapixel_seconds: float
    is_plain: bool = True
    companions: frozenset[int] = frozenset()
    """The targets that go in a group."""
    is_unfamiliar: bool = False
    """Whether its footage was new to the network that looked."""


def replay(record: Record, is_unfamiliar: bool, strangeness: float, glare: float) -> Replay:
    """The logits of empty places are raised by `strangeness`, and those of bright ones also by `glare`.

    The network cannot tell every lamp from a pale thing that has just come. The judge can, since a lamp never stirs.
    """
    last_seen, last_on_target, rows = dict[int, int](), dict[int, int](), []
    told: list[NDArray[np.float32]] = []

    def note(features: NDArray[np.float32]) -> NDArray[np.float32]:
        """In place of a confidence, give each track the index of what was told of it."""
        told[:] = features
        return np.arange(len(features), dtype=np.float32)

    for number, (looks, targets) in enumerate(record.rounds):
        if number == 0:
            follower = Follower(looks.profile)
        outputs = looks.outputs.copy()
        outputs[targets == EMPTY, 0] += strangeness
        outputs[(targets == EMPTY) & (looks.shades > _BRIGHT_LEVELS), 0] += glare
        for track in follower.follow(looks._replace(outputs=outputs), looks.profile.threshold, note):
            target = targets[track.detection.look]
            gap_rounds, last_seen[track.number] = number - last_seen.get(track.number, number), number
            if target != EMPTY:
                last_on_target[track.number] = number
            is_false = record.is_empty and number - last_on_target.get(track.number, -99) > _BESIDE_ROUNDS
            is_false &= not glare or track.travel_px < LAMP_TRAVEL_PX
            seconds = looks.now - track.first_seen_at
            has_lasted = seconds > _RULES.min_duration_s - 0.01  # at a high rate, two rounds have enough frames
            if track.confidence >= 0 and has_lasted and (target >= 0 or is_false):
                facts = track.size, track.travel_px, gap_rounds, looks.share_relit
                rows.append((told[int(track.confidence)], target, track.number, track.lately, *facts))
    sizes = record.sizes_px
    companions = frozenset(target for target, size in enumerate(sizes) if sizes.count(size) > 1)
    return Replay(np.array(rows, ROW), len(sizes), record.megapixel_seconds, record.is_plain, companions, is_unfamiliar)
