"""Whether the pipeline stays quiet on 16-megapixel frames, and still finds one small walker."""

from collections.abc import Iterable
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

    The desert has noise, shimmer, swaying scrub and cloud shadows. Exit 1 unless the walker is the one confirmed event.
    """
    walk = range(frames - _WALK_FRAMES, frames + 1)
    scene = Desert(*options.parse_size(size), seed=seed, walker_px=_WALKER_PX, walker_frames=walk)
    pipeline, found, confirmed = Pipeline(WatchSettings(), fps=scene.fps), dict[str, int](), dict[str, int]()
    false_events = set[str]()
    for frame in with_progress(scene.frames(frames), "Watching", frames):
        for message in pipeline.process(frame).events:
            if message.type == "start" and scene.is_on_walker(Box(*message.box), message.frame):
                found[message.event] = message.frame
            elif message.type == "start":
                false_events.add(message.event)
            if message.level == "confirmed":
                confirmed.setdefault(message.event, message.frame)

    def delay(frames: Iterable[int]) -> int | None:
        return min((frame - walk.start + 1 for frame in frames), default=None)

    false_alarms, sure_after = (
        len(false_events & confirmed.keys()),
        delay(confirmed[e] for e in found if e in confirmed),
    )
    row = {"false events": len(false_events), "of those, confirmed": false_alarms, "events on the walker": len(found)}
    delays = {"delay in frames": delay(found.values()), "confirmed after": sure_after}
    print_rows(f"{frames} frames of {size}", [row | delays], as_json=as_json)
    raise typer.Exit(bool(false_alarms) or len(found) != 1 or sure_after is None)
