"""Whether a stream has frozen."""

_LIVELY_S, _FROZEN_LIVELY_S = 3.0, 5.0
_FROZEN_STILL_S, _FROZEN_STILL_FRAMES = 30.0, 300  # longer than encoders wait between keyframes


class Repeats:
    """Tells a stream that has frozen from an encoder that repeats a still scene until its next keyframe."""

    def __init__(self, now: float) -> None:
        self._changed_at = self._lively_since = now
        self._changed_frame, self._was_lively = 0, False

    def is_frozen(self, changed_share: float, now: float, frame_number: int) -> bool:
        if changed_share:
            # Only a stream that never repeats itself anywhere, as with sensor noise, is known to be wrong at once.
            lively = changed_share > 1 / 3
            self._was_lively = self._changed_at - self._lively_since >= _LIVELY_S
            self._changed_at, self._changed_frame = now, frame_number
            if lively:
                return False
        self._lively_since = now
        if self._was_lively:
            return now - self._changed_at >= _FROZEN_LIVELY_S
        return now - self._changed_at >= _FROZEN_STILL_S and frame_number - self._changed_frame >= _FROZEN_STILL_FRAMES
