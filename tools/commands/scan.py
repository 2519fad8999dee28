"""`farwatch scan`: every frame of recorded footage, as fast as it can go."""

import contextlib
import itertools
import logging
from datetime import datetime
from pathlib import Path
from typing import Annotated, TextIO

import numpy as np
import typer

from farwatch.edge.config.source import MOST_PIXEL_ASPECT
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline, Step, clock_from
from farwatch.edge.privacy.mask import MaskedFrame, WithheldError
from farwatch.edge.sources import open_footage
from farwatch.tools import options
from farwatch.tools.scan.decoding_ahead import ThreadedVideoFile
from farwatch.tools.scan.identifying import ScanLabeller
from farwatch.tools.scan.log import ScanLog, clock_text, counted
from farwatch.tools.terminal import path_text, print_json, print_table, with_progress

log = logging.getLogger(__name__)


def main(
    footage: Annotated[Path, typer.Argument(metavar="INPUT", help="A video file or a folder of images.")],
    config: Annotated[
        Path | None, typer.Option("--config", "-c", help="Take the detector, events and zones from this file.")
    ] = None,
    profile: options.Profile = None,
    chip: Annotated[str | None, typer.Option(metavar="WxH", help="The size of a chip, in pixels.")] = None,
    threshold: Annotated[float | None, typer.Option(help="In place of the profile's own.")] = None,
    threads: Annotated[int | None, typer.Option(help="How many cores share a frame.")] = None,
    fps: options.Fps = None,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="When the footage began, such as 2026-06-01T22:00+02:00.")
    ] = None,
    scores: Annotated[Path | None, typer.Option(help="Write every chip's score to this CSV file.")] = None,
    events: Annotated[Path | None, typer.Option(help="Write every event message to this JSON Lines file.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML page with pictures and near misses.")] = None,
    pixel_aspect: Annotated[
        float | None,
        typer.Option(
            min=1 / MOST_PIXEL_ASPECT,
            max=MOST_PIXEL_ASPECT,
            help="A pixel's width over its height, if the file does not say.",
        ),
    ] = None,
    identify: Annotated[bool, typer.Option("--identify", help="Label each event, as the hub would.")] = False,
    identify_model: options.IdentifyModel = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the events in a video or a folder of images."""
    chip_size = None if chip is None else options.parse_chip(chip)
    settings = options.load_settings(config, profile=profile, chip=chip_size, threshold=threshold, threads=threads)
    clock = None if start is None else clock_from(_parse_start(start))
    options.check_writable([scores, events, report], [footage, config])
    if settings.source and Path(settings.source.url).resolve() == footage.resolve():
        pixel_aspect = pixel_aspect or settings.source.pixel_aspect
    if report:
        from farwatch.tools.scan.report import ScanReport  # needs the `tools` extra
    labeller = ScanLabeller(settings.evidence, identify_model) if identify or identify_model else None

    with (
        open_footage(footage, fps, pixel_aspect=pixel_aspect, reader=ThreadedVideoFile) as source,
        contextlib.ExitStack() as outputs,
    ):
        device = settings.device.id or "scan"
        pipeline = Pipeline(settings, device=device, fps=source.fps, clock=clock, explain=bool(report))
        scan_log = ScanLog()
        page = ScanReport(path_text(footage.resolve().name), pipeline, scan_log) if report else None
        steps = ((pipeline.process(frame), frame) for frame in source)
        first = next(steps)  # an output is replaced only once the run has shown that it can start
        scores_file, events_file = (path and outputs.enter_context(_create(path)) for path in (scores, events))
        if scores_file:
            scores_file.write("frame,x,y,w,h,score\n")

        def take(step: Step, frame: Frame | None) -> None:
            shots = pipeline.photograph(step, frame) if labeller or (page and page.wants_pictures) else []
            if labeller:
                step.events = labeller.label_ends(step.events, shots)
            scan_log.add(step, frame)
            if events_file:
                events_file.writelines(f"{message.model_dump_json()}\n" for message in step.events)
            if scores_file and frame:
                scores_file.write(_score_rows(step, pipeline.privacy.masked(frame), settings.detector.chip))
            if page:
                page.add(step, frame, shots)

        try:
            for step, frame in with_progress(itertools.chain([first], steps), footage.name, source.frame_count):
                take(step, frame)
        finally:  # what was found before an interruption is still worth having
            take(pipeline.close(), None)
            if report and page and scan_log.frames:
                report.write_text(page.render(), "utf-8")
    _print_summary(scan_log, as_json)


def _create(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", newline="")


def _parse_start(text: str) -> datetime:
    try:
        start = datetime.fromisoformat(text.replace("Z", "+00:00")).astimezone()
    except (ValueError, OverflowError):
        start = None
    if start is None or not 1970 <= start.year < 9000:
        raise InputError(f"--start takes a time such as 2026-06-01T22:00+02:00, not {text!r}")
    return start


def _score_rows(step: Step, frame: MaskedFrame, chip: tuple[int, int]) -> str:
    """Of the chips that are known to be clear of every privacy zone."""
    (width, height), (frame_width, frame_height) = chip, frame.size
    try:
        is_public = frame.public_chips(chip)
    except WithheldError:
        return ""
    return "".join(
        f"{step.frame},{x},{y},{min(width, frame_width - x)},{min(height, frame_height - y)},{score:.9g}\n"
        for (row, column), score in np.ndenumerate(step.scores)
        if is_public[row, column]
        for x, y in [(column * width, row * height)]
    )


def _print_summary(scan_log: ScanLog, as_json: bool) -> None:
    if all(span.sight.state == "learning" for span in scan_log.spans):
        log.warning("the footage is too short: all of it went on learning the scene, so no event could be found")
    if as_json:
        print_json(scan_log.summary())
        return
    length = f"{counted(scan_log.frames, 'frame')} ({clock_text(scan_log.seconds)})"
    title = f"{counted(len(scan_log.events), 'event')} in {length}"
    if possible := sum(event.latest.level == "possible" for event in scan_log.events.values()):
        title += f", {possible:,} of them only possible"
    rows = [
        [
            str(number),
            clock_text(event.started_s),
            f"{event.start.frame}-{event.latest.frame}",
            "{2}x{3} at ({0}, {1})".format(*event.start.box),
            f"{event.latest.score:.3g}",
            event.verdict,
            ", ".join(event.latest.zones),
            event.ending,
        ]
        for number, event in enumerate(scan_log.events.values(), 1)
    ]
    if rows:
        print_table(title, ["Event", "Time", "Frames", "First box", "Peak score", "Level", "Zones", "End"], rows)
    else:
        print(title)
    for seconds, text in scan_log.remarks():
        print(f"{clock_text(seconds)}  {text}")
