"""How much of the decoder's own speed is left when every frame is watched too."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import av
import typer

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.errors import InputError
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.sources import open_footage
from farwatch.edge.sources.decoding import ANY_METADATA, video_stream
from farwatch.tools.bench.report import Row, print_rows
from farwatch.tools.options import AsJson
from farwatch.tools.scan.decoding_ahead import ThreadedVideoFile


def main(
    video: Annotated[Path, typer.Argument(help="A whole video file.")],
    rounds: Annotated[int, typer.Option(min=1, max=100, help="Passes timed for each median.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Time scan's frame loop beside FFmpeg decoding alone."""
    if video.is_dir():
        raise InputError(f"{video}: this takes a video file, not a folder")
    frames = _scan(video)  # which also loads the kernels
    passes = [[_timed(work, video) for work in (_decode, _scan)] for _ in range(rounds)]
    rows = list[Row]()
    for clock, column in (("wall", 0), ("CPU", 1)):
        alone, scan = (1000 * statistics.median(each[which][column] for each in passes) / frames for which in (0, 1))
        rows.append({"clock": clock, "FFmpeg, ms": alone, "scan, ms": scan, "share of FFmpeg's speed": alone / scan})
    print_rows(f"Time a frame, over {frames} frames, with every core", rows, as_json=as_json)


def _scan(video: Path) -> int:
    with open_footage(video, reader=ThreadedVideoFile) as source:
        pipeline = Pipeline(WatchSettings(), fps=source.fps)
        return sum(1 for _ in map(pipeline.process, source))


def _decode(video: Path) -> int:
    try:
        with av.open(str(video.absolute()), options={"protocol_whitelist": "file"}, **ANY_METADATA) as container:
            stream = video_stream(container)
            stream.thread_type = "AUTO"
            return sum(1 for _ in container.decode(stream))
    except av.FFmpegError as error:
        raise InputError(f"{video}: a damaged video cannot be timed ({error.strerror})") from None


def _timed(work: Callable[[Path], int], video: Path) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    work(video)
    return time.perf_counter() - wall, time.process_time() - cpu
