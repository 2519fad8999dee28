"""FFmpeg's frame threads for H.264, with a sure sign of when to stop trusting them.

One thread may hand a damaged picture over before another has flagged it, or predict from it before it is patched up.
But a thread logs the damage before its own result, or any later one, is returned.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator

import av
import av.logging

_THREADS = 4
_log_in_use = threading.Lock()  # FFmpeg has one log for the whole process


@contextlib.contextmanager
def frame_threads(decoder: av.VideoCodecContext) -> Iterator[Callable[[], bool] | None]:
    """Put an unused decoder on threads, and give a test of whether it has complained. None if it cannot be watched."""
    if decoder.name != "h264" or not _log_in_use.acquire(blocking=False):
        yield None
        return
    level, skips_repeats = av.logging.get_level(), av.logging.get_skip_repeated()
    with av.logging.Capture(local=False) as lines:

        def has_complained() -> bool:
            count = len(lines)  # the container's and the scaler's lines are dropped, so that they do not pile up
            if any(name == decoder.name for _, name, _ in lines[:count]):
                return True
            del lines[:count]
            return False

        try:
            decoder.thread_type, decoder.thread_count = "FRAME", _THREADS
            decoder.options["err_detect"] = "explode"  # a bad slice of an interlaced picture may not be logged
            av.logging.set_level(av.logging.INFO)  # that of "concealing errors"
            av.logging.set_skip_repeated(False)
            yield has_complained
        finally:
            decoder.flush_buffers()  # a thread that logs needs the GIL, which PyAV 17 holds while it frees a decoder
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skips_repeats)
            _log_in_use.release()
