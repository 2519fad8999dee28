"""Decodes a video while the caller works.

H.264 gets FFmpeg's frame threads too, with a sure sign of when to stop trusting them.
One thread may hand a damaged picture over before another has flagged it, or predict from it before it is patched up.
But a thread logs the damage before its own result, or any later one, is returned.
"""

import contextlib
import itertools
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

import av
import av.logging

from farwatch.edge.sources.video import VideoFile, careful_stream, open_video

_THREADS = 4
_log_in_use = threading.Lock()  # FFmpeg has one log for the whole process


class ThreadedVideoFile(VideoFile):
    """Gives the same frames and warnings as `VideoFile`, sooner, and takes more memory."""

    def _start_decoding(self) -> Iterator[av.VideoFrame]:
        if not self._path.is_file():  # a pipe cannot be read a second time
            yield from self._decode(self._stream)
            return
        pictures = self._resources.enter_context(contextlib.closing(self._decode_in_parallel()))
        decoder = self._resources.enter_context(ThreadPoolExecutor(1, "decoder"))
        coming, given = decoder.submit(next, pictures, None), 0
        while numbered := coming.result():
            coming = decoder.submit(next, pictures, None)
            number, picture = numbered
            if number == given:  # repeats are dropped on this thread, so that Ctrl-C need not wait for all of them
                given += 1
                yield picture

    def _decode_in_parallel(self) -> Generator[tuple[int, av.VideoFrame], None, None]:
        """Damage means a new start without frame threads: how FFmpeg patches it depends on all that went before."""
        with _frame_threads(self._stream.codec_context) as has_complained:
            pictures = enumerate(self._decode(self._stream))
            if has_complained is None:
                yield from pictures
                return
            yield from itertools.takewhile(lambda _: not (self._damaged or has_complained()), pictures)
            if not (self._damaged or has_complained()):
                return
        self._damaged, self._packets, self.lost_frames = False, 0, 0
        with open_video(self._path) as again:
            yield from enumerate(self._decode(careful_stream(again)))


@contextlib.contextmanager
def _frame_threads(decoder: av.VideoCodecContext) -> Iterator[Callable[[], bool] | None]:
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
