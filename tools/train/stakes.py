"""How much each track counts in the judge's lessons. What is rare in training, but met in use, counts more."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.track_features import USUAL_SURPRISE
from farwatch.tools.synthetic.nuisances import NUISANCES
from farwatch.tools.train.replay import LAMP_TRAVEL_PX, Replay
from farwatch.tools.train.samples import REAL

_RELIT_SHARE, _RELIT_GAIN = 0.4, 2.0

# A pasted target counts 1.
_REAL_WEIGHT = 10.0
_STROBE_WEIGHT, _STROBE_ROUNDS, _STROBE_PX = 14.0, 3, 7.0
_OBVIOUS_GROUP_WEIGHT, _OBVIOUS_SURPRISE = 50.0, 1.3  # or five people who come down the picture would pass for snow
_THROUGH_NUISANCE_GAIN, _IN_NEW_WEATHER_GAIN = 4.0, 4.0
_GHOST_TRAVEL_PX, _GHOST_LOGIT = 6.0, 3.0

_FALSE_WEIGHT, _UNFAMILIAR_GAIN = 5.0, 14.0
_EVERYDAY_GAIN = 3.0
_BARE_GAIN = 20.0  # on generated ground nothing else stirs, so a nuisance stands out most
_GAINS_BY_NUISANCE = {"broken-cloud": 2.5, "shake": 4.0}
_LAMP_GAIN, _FLAKE_GAIN, _FLAKE_PX = 2.0, 2.0, 6.5
_LOOKALIKE_GAIN, _DUST_ALARM_WEIGHT = 0.05, 190.0


class Case(NamedTuple):
    """A target, or a false track."""

    rows: NDArray[np.void]
    weight: float
    alarm_weight: float = 0.0
    """Of a false track's further cost, if it comes near to being confirmed."""


def cases_of(replay: Replay) -> Iterator[Case]:
    taught = replay.rows[~_may_be_ghosts(replay.rows)]
    keys = np.where(taught["target"] >= 0, taught["target"], -1 - taught["track"])
    for key in np.unique(keys).tolist():
        rows = taught[keys == key]
        is_relit = rows["share_relit"].max() > _RELIT_SHARE
        case = Case(rows, _target_weight(rows, key, replay)) if key >= 0 else _false_case(rows, replay, is_relit)
        yield case._replace(weight=_RELIT_GAIN * case.weight) if is_relit else case


def _may_be_ghosts(rows: NDArray[np.void]) -> NDArray[np.bool_]:
    """A target with nothing for it but surprise is not asked for. An encoder leaves such marks behind a walker."""
    is_doubtful = (rows["travel_px"] < _GHOST_TRAVEL_PX) & (rows["lately"] < _GHOST_LOGIT)
    return np.asarray((rows["target"] >= 0) & is_doubtful & (rows["features"][:, USUAL_SURPRISE] > 1))


def _target_weight(rows: NDArray[np.void], target: int, replay: Replay) -> float:
    if target in replay.companions and rows["features"][:, USUAL_SURPRISE].max() > _OBVIOUS_SURPRISE:
        return _OBVIOUS_GROUP_WEIGHT
    weight = 1.0
    is_flashing = np.median(rows["gap_rounds"]) >= _STROBE_ROUNDS and rows["size_px"].min() < _STROBE_PX
    if target >= REAL:
        weight = _REAL_WEIGHT
    elif is_flashing and not replay.nuisance:
        weight = _STROBE_WEIGHT
    if replay.nuisance in NUISANCES and not replay.is_generated:
        weight *= _THROUGH_NUISANCE_GAIN
    return weight * (_IN_NEW_WEATHER_GAIN if replay.is_unfamiliar else 1)


def _false_case(rows: NDArray[np.void], replay: Replay, is_relit: bool) -> Case:
    """Dust and drops are commoner here than in life. They must wake nobody, nor make the judge doubt every walker."""
    weight = _FALSE_WEIGHT * (_UNFAMILIAR_GAIN if replay.is_unfamiliar else 1)
    if not (replay.is_plain or is_relit):
        if rows["travel_px"].max() < LAMP_TRAVEL_PX:
            weight *= _LAMP_GAIN
        else:
            weight *= _FLAKE_GAIN if rows["size_px"].min() < _FLAKE_PX else _LOOKALIKE_GAIN
    if replay.nuisance in NUISANCES or (replay.is_generated and not replay.nuisance):
        weight *= _EVERYDAY_GAIN * (_BARE_GAIN if replay.is_generated else 1)
    weight *= _GAINS_BY_NUISANCE.get(replay.nuisance or "", 1)
    return Case(rows, weight, _DUST_ALARM_WEIGHT if replay.nuisance == "dust" else 0)
