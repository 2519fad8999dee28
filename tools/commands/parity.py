"""`farwatch parity`: the integer kernels against the float reference."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.frame import Frame
from farwatch.edge.sources import open_footage
from farwatch.tools import options
from farwatch.tools.parity.stages import Comparison, Tally
from farwatch.tools.parity.table import KERNELS, check_kernel
from farwatch.tools.parity.tolerance import Worst
from farwatch.tools.synthetic import integer_scene
from farwatch.tools.terminal import print_json, print_table, with_progress

_VERDICTS = {True: "ok", False: "FAIL"}


def main(
    footage: Annotated[
        Path | None, typer.Argument(metavar="INPUT", help="A video or a folder of images. Default: a built-in scene.")
    ] = None,
    profile: Annotated[str | None, typer.Option(help=f"One of {', '.join(PROFILES)}. Default: each in turn.")] = None,
    config: Annotated[
        Path | None, typer.Option("--config", "-c", help="Check the detector as this file sets it up.")
    ] = None,
    backend: Annotated[str | None, typer.Option(help="With onnx, check that back end in place of the kernels.")] = None,
    provider: Annotated[str | None, typer.Option(help="For --backend onnx: cpu, cuda or tensorrt.")] = None,
    frames: Annotated[int | None, typer.Option(min=1, help="Stop after this many frames.")] = None,
    fps: options.Fps = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare every stage with the float reference, and fail if one is outside its declared tolerance.

    With no arguments, each kernel is also checked alone, at the ends of its range. The digests are the same on every
    machine that computes the same integers.
    """
    names = [profile] if profile or config else list(PROFILES)
    chosen = [
        options.load_settings(config, profile=name, backend=backend, provider=provider).detector for name in names
    ]
    if provider and chosen[0].backend != "onnx":
        raise InputError("--provider goes with --backend onnx")
    comparisons = {settings.profile: _compare(settings, footage, fps, frames) for settings in chosen}
    every_kernel = not (footage or profile or config or backend == "onnx")
    kernels = [check_kernel(name) for name in with_progress(KERNELS, "kernels")] if every_kernel else []

    failed = [worst.name for worst in kernels if not worst.passed]
    failed += [f"{name} {w.name}" for name, run in comparisons.items() for w in run.stages.values() if not w.passed]
    if as_json:
        profiles = {
            name: {"frames": run.frames, "digest": run.digest, "stages": _records(run.stages.values())}
            for name, run in comparisons.items()
        }
        print_json({"passed": not failed, "kernels": _records(kernels), "profiles": profiles})
    else:
        if kernels:
            _print("Kernels alone", kernels)
        for name, run in comparisons.items():
            _print(f"Profile {name}: {run.frames} frames, digest {run.digest}", run.stages.values())
    if failed:
        raise FarwatchError(f"outside the tolerance: {', '.join(failed)}")


def _compare(settings: DetectorSettings, footage: Path | None, fps: float | None, limit: int | None) -> Tally:
    if footage is None:
        count = limit or integer_scene.FRAMES
        return _feed(settings, integer_scene.frames(count), integer_scene.FPS, count)
    with open_footage(footage, fps) as source:
        count_known = min(filter(None, (limit, source.frame_count)), default=None)
        return _feed(settings, islice(source, limit), source.fps, count_known)


def _feed(settings: DetectorSettings, frames: Iterator[Frame], fps: float, count: int | None) -> Tally:
    kind: Callable[[int, int, float, DetectorSettings], Tally] = Comparison
    if settings.backend == "onnx":
        from farwatch.tools.parity.backends import BackendComparison  # only this needs the onnx extra

        kind = BackendComparison
    comparison = None
    for frame in with_progress(frames, settings.profile, count):
        comparison = comparison or kind(frame.width, frame.height, fps, settings)
        comparison.update(frame)
    if comparison is None:
        raise InputError("there is no frame to compare")
    return comparison


def _records(results: Iterable[Worst]) -> list[dict[str, object]]:
    def number(value: float) -> float | None:
        return value if math.isfinite(value) else None

    return [
        {"name": worst.name, "tolerance": worst.tolerance._asdict(), "passed": worst.passed}
        | {"error": number(worst.error), "at_value": number(worst.at_value), "share": number(worst.share)}
        for worst in results
    ]


def _print(title: str, results: Iterable[Worst]) -> None:
    rows = [
        [w.name, f"{w.error:.2g}", f"{w.at_value:.4g}", str(w.tolerance), f"{w.share:.0%}", _VERDICTS[w.passed]]
        for w in results
    ]
    print_table(title, ("Stage", "Worst error", "At value", "Tolerance", "Used", "Result"), rows)
