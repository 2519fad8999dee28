"""When each frame was taken, from stamps and arrivals, either of which can mislead."""

import itertools
import math
import statistics
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

_AVERAGED_FRAMES = 32
_LONGEST_HOLD_S = 1.0  # a longer wait is a slow camera or a real gap
_LONGEST_PAUSE_S = 366 * 86400.0  # a longer step is a clock being set


def is_pause(step: float, period: float) -> bool:
    return step > max(2 * _LONGEST_HOLD_S, 4 * period)


def usual_period(steps: Sequence[float]) -> float | None:
    """The mean of the steps between stamps, over whole bunches and without pauses."""
    ends = [index + 1 for index, step in enumerate(steps) if not _is_bunched(step)]
    if not ends:
        return None
    bunches = [steps[start:end] for start, end in itertools.pairwise(ends)] or [steps[: ends[0]]]
    usual = statistics.median_low(bunch[-1] for bunch in bunches)
    if len(bunches) == 1 and is_pause(usual, 0):  # one long step may as well be a pause as the camera's rate
        return None
    return statistics.fmean(step for bunch in bunches if not is_pause(bunch[-1], usual) for step in bunch)


def _is_bunched(step: float) -> bool:
    return step < 0.015  # sooner than a camera at 60 frames/s takes its next


class Timeline:
    """Turns stamps, which may be missing, repeat, go back or come in bunches, into times that start at 0 and rise.

    Good stamps are kept exactly, pauses included. The frames of a bunch follow its first at the usual period.
    """

    def __init__(self, fps: float) -> None:
        self._period = 1 / fps
        self._time = -self._period
        self._stamp: float | None = None
        self._steps: deque[float] = deque(maxlen=_AVERAGED_FRAMES)
        self._leads = deque([0.0], maxlen=_AVERAGED_FRAMES)  # of recent times over their stamps

    def time_of(self, stamp: float | None) -> float:
        if stamp is None or self._stamp is None:
            self._stamp = stamp if self._stamp is None else self._stamp + self._period
            self._time += self._period
            return self._time
        step, self._stamp = stamp - self._stamp, stamp
        if not -self._period / 2 < step < _LONGEST_PAUSE_S:
            step = self._period
        self._steps.append(step)
        bunched = _is_bunched(step) and step < self._period / 3
        if self._leads[-1] and not bunched:  # a bunch has just ended
            self._period = usual_period(list(self._steps)) or self._period
        if bunched and sum(map(_is_bunched, self._steps)) == _AVERAGED_FRAMES:  # no bunch, but a clock that stands
            self._leads.append(0.0)
        # A lead that no bunch has given back comes of too long a period, and must not add up.
        evened = max(self._period - min(self._leads) / 8, self._period / 2) if bunched or self._leads[-1] else 0.0
        lead = max(0.0, self._leads[-1] + evened - step)
        self._time += step + lead - self._leads[-1]
        self._leads.append(lead)
        return self._time


class ArrivalClock:
    """Evens out the arrivals of a camera's frames, without drifting from them.

    Wi-Fi and TCP hold frames back and then deliver several at once. By those times a walker would dash and stop in
    turn, and no track would follow it.
    """

    def __init__(self) -> None:
        self._arrived: float | None = None
        self._time = self._period = 0.0
        self._intervals = 0

    def time_of(self, arrived: float) -> float:
        if self._arrived is not None:
            interval = arrived - self._arrived
            held = min(interval, _LONGEST_HOLD_S)
            self._intervals += 1
            self._period += (held - self._period) / min(self._intervals, _AVERAGED_FRAMES)
            self._time += self._period + interval - held
        self._arrived = arrived
        return self._time


class _Reading(NamedTuple):
    arrived: float
    stamped: float
    waited_s: float

    @property
    def lag(self) -> float:
        return self.arrived - self.stamped


class LiveClock:
    """Times a live stream by its stamps, or by its arrivals for as long as the stamps are the worse clock.

    The two are compared over spans of a few seconds. A network only ever adds to the lag between them, so a span's
    least lag shows how the camera's clock runs. But lag also grows when decoding cannot keep up, and then the
    reader never has to wait for data.
    """

    _SPAN_S, _SPAN_FRAMES = 2.0, 6
    _MOST_DRIFT = 0.03
    _LEAST_WAITING = 0.25  # the share of its time for which a reader that keeps up waits

    def __init__(self, fps: float) -> None:
        self.behind_s = 0.0
        """How far decoding has fallen behind the camera."""
        self._period = 1 / fps
        self._timeline, self._arrivals = Timeline(fps), ArrivalClock()
        self._span: list[_Reading] = []
        self._last: _Reading | None = None
        self._least: _Reading | None = None
        self._faults: deque[str | None] = deque([None], maxlen=2)
        self._by_arrival = False
        self._time = self._evened = 0.0

    def time_of(self, stamp: float | None, arrived: float, waited_s: float) -> float:
        """`waited_s` is for how long the reader has waited for data since the last frame."""
        reading = _Reading(arrived, self._timeline.time_of(stamp), waited_s)
        evened = self._arrivals.time_of(arrived)
        if self._last:
            step = reading.stamped - self._last.stamped
            # No frame arrives before it is taken, so stamps that leap ahead of all arrivals are a clock being set.
            least_lag = min(earlier.lag for earlier in (self._last, self._least, *self._span) if earlier)
            if leapt := is_pause(least_lag - reading.lag, self._period):
                self._span, self._least = [], None
            self._time += max(evened - self._evened, 1e-6) if leapt or self._by_arrival else step
        self._last, self._evened = reading, evened
        self._span.append(reading)
        if len(self._span) >= self._SPAN_FRAMES and arrived >= self._span[0].arrived + self._SPAN_S:
            self._judge(self._span)
            self._span = []
        return self._time

    def _judge(self, span: list[_Reading]) -> None:
        least = min(span, key=lambda reading: reading.lag)
        before, self._least = self._least or span[0], least
        gained_s = least.lag - before.lag
        if sum(reading.waited_s for reading in span[1:]) < self._LEAST_WAITING * (span[-1].arrived - span[0].arrived):
            self.behind_s = max(0.0, self.behind_s + gained_s)
            return
        self.behind_s = 0.0
        arrivals, stamps, _ = zip(*span, strict=True)
        if abs(gained_s) > self._MOST_DRIFT * (least.arrived - before.arrived):
            self._faults.append("slow" if gained_s > 0 else "fast")
        else:
            self._faults.append("uneven" if _unevenness(stamps) > 2 * _unevenness(arrivals) + 0.1 else None)
        if self._faults[0] == self._faults[1]:  # a single span may only have met a stall
            self._by_arrival = self._faults[0] is not None


def _unevenness(times: Sequence[float]) -> float:
    steps = [later - earlier for earlier, later in itertools.pairwise(times)]
    mean = statistics.fmean(steps)
    return statistics.fmean(abs(step - mean) for step in steps) / mean if mean else math.inf
