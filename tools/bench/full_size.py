"""Whether the pipeline stays quiet on 16-megapixel frames, and still finds one small walker."""

from typing import Annotated

import typer

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.frame import Box
from farwatch.edge.pipeline import Pipeline
from farwatch.tools import options
from farwatch.tools.bench.report import FULL_SIZE_TEXT, SizeText, print_rows
from farwatch.tools.options import AsJson
from farwatch.tools.synthetic.desert import Desert
from farwatch.tools.terminal import with_progress

_WALKER_PX, _WALK_FRAMES = 10, 60


def main(
    frames: Annotated[int, typer.Option(min=130, help="How many frames to watch.")] = 1000,
    size: SizeText = FULL_SIZE_TEXT,
    seed: Annotated[int, typer.Option(help="Chooses the landscape.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Look for false events, and a walker, in large frames.

    The desert has noise, shimmer, swaying scrub and cloud shadows. Exit 1 unless the walker is the one event.
    """
    walk = range(frames - _WALK_FRAMES, frames + 1)
    scene = Desert(*options.parse_size(size), seed=seed, walker_px=_WALKER_PX, walker_frames=walk)
    pipeline, false_events, found = Pipeline(WatchSettings(), fps=scene.fps), 0, []
    for frame in with_progress(scene.frames(frames), "Watching", frames):
        for message in (message for message in pipeline.process(frame).events if message.type == "start"):
            if scene.is_on_walker(Box(*message.box), message.frame):
                found.append(message.frame)
            else:
                false_events += 1
    delay = found[0] - walk.start + 1 if found else None
    row = {"false events": false_events, "events on the walker": len(found), "delay in frames": delay}
    print_rows(f"{frames} frames of {size}", [row], as_json=as_json)
    raise typer.Exit((false_events, len(found)) != (0, 1))
