"""`farwatch demo`: the real pipeline on a generated scene."""

import contextlib
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
from numpy.typing import NDArray

from farwatch.edge.detector.precompile import precompile
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.evidence.pictures import Photographer, snapshot
from farwatch.edge.frame import Box, Frame, Pixels
from farwatch.edge.pipeline import Pipeline, Step
from farwatch.edge.protocol.events import EventMessage
from farwatch.tools import options
from farwatch.tools.mqtt.publisher import Publisher
from farwatch.tools.scan.heatmap import heat_over
from farwatch.tools.synthetic.desert import Desert
from farwatch.tools.terminal import with_progress

DEVICE = "demo"
FRAMES, WALKER_FRAMES, WALKER_PX = 110, range(66, 111), 15


def main(
    out: Annotated[Path, typer.Option(help="Where to save the picture: .jpg or .png.")] = Path("farwatch-demo.png"),
    broker: Annotated[str | None, typer.Option(metavar="URL", help="Also publish, as in mqtt://127.0.0.1.")] = None,
    profile: options.Profile = None,
    seed: Annotated[int, typer.Option(min=0, help="Another number gives another desert.")] = 0,
    console: Annotated[bool, typer.Option("--console", help="Show two cameras in the console, until Ctrl-C.")] = False,
    port: options.Port = options.CONSOLE_PORT,
) -> None:
    """Find a 15-pixel walker in a generated 4-megapixel desert. It needs no camera, broker or network."""
    settings = options.load_settings(None, profile=profile)
    if console:
        if broker:
            raise InputError("--console starts a broker of its own, so leave out --broker")
        from farwatch.tools.up.demo import show  # the plain demo needs none of this

        show(port, settings.detector.profile, seed)
        return
    if out.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError(f"--out {out}: the name must end in .jpg or .png")
    options.check_writable([out])
    with Publisher(broker, DEVICE) if broker else contextlib.nullcontext() as publisher:
        precompile(settings.detector)
        scene = Desert(seed=seed, walker_px=WALKER_PX, walker_frames=WALKER_FRAMES)
        pipeline = Pipeline(settings, device=DEVICE, fps=scene.fps)
        messages: list[EventMessage] = []

        def take(step: Step, frame: Frame | None) -> None:
            messages.extend(step.events)
            if publisher:
                publisher.send(step.events, step.notices)
                for shot in pipeline.photograph(step, frame):
                    publisher.send_picture(shot.kind, shot.picture())

        peaks = np.zeros((1, 1))
        for frame in with_progress(scene.frames(FRAMES), "Watching", FRAMES):
            take(pipeline.process(frame), frame)
            if not pipeline.detector.learning:
                peaks = np.maximum(peaks, pipeline.detector.cells)
        take(pipeline.close(), None)

    print(f"A {WALKER_PX}-pixel walker enters a {scene.width}x{scene.height} scene at frame {WALKER_FRAMES.start}.")
    found = [message for message in messages if scene.is_on_walker(Box(*message.box), message.frame)]
    for message in messages:
        print(_describe(message, message in found))
    if not found:
        raise FarwatchError(f"the {settings.detector.profile} profile did not find the walker")
    picture = _picture(scene.frame(found[-1].frame), found[-1], peaks, pipeline)
    out.write_bytes(cv2.imencode(out.suffix, picture)[1].tobytes())
    false_events = {message.event for message in messages} - {message.event for message in found}
    print(f"Found at frame {found[0].frame}, with {len(false_events)} false events. The picture is {out}")


def _describe(message: EventMessage, on_walker: bool) -> str:
    x, y, width, height = message.box
    return (
        f"{message.type:<6}  event {message.event[:8]}  frame {message.frame:>3}  box {width}x{height} at ({x}, {y})  "
        f"score {message.score:.3g}{'  on the walker' if on_walker else ''}"
    )


def _picture(frame: Frame, message: EventMessage, peaks: NDArray[np.float64], pipeline: Pipeline) -> Pixels:
    """The heat is each cell's highest surprise so far, on a logarithmic scale from half the threshold."""
    detector, photographer = pipeline.detector, Photographer(pipeline.privacy.masked(frame))
    strengths = (peaks - detector.resting).clip(0) / (message.threshold - detector.resting)
    view = heat_over(photographer.view, np.log10((2 * strengths).clip(1)) / 3, detector.cell_px * photographer.scale)
    picture = snapshot(view, photographer.crop(Box(*message.box)), message.model_copy(update={"path": ()}))
    caption = f"{frame.width} x {frame.height} pixels, a walker {WALKER_PX} pixels tall. The glow is surprise."
    cv2.putText(picture, caption, (14, 28), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (40, 25, 10), 1, cv2.LINE_AA)
    return picture
