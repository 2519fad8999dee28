"""Times for frames that carry none."""

_AVERAGED_FRAMES = 32
_LONGEST_HOLD_S = 1.0  # a longer wait is a slow camera or a real gap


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
