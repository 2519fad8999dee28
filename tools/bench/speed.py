"""Time per frame: beside OpenCV's MOG2, on two threads, at other sizes, and kernel by kernel."""

import itertools
import math
import timeit
from collections.abc import Sequence

import numpy as np

from farwatch.edge.config.profiles import DEFAULT_PROFILE, FRAIM_PROFILES
from farwatch.edge.detector.workers import Job, Workers
from farwatch.edge.frame import MAX_PIXELS, MIN_SIDE, Frame
from farwatch.tools.bench import timing
from farwatch.tools.bench.report import FULL_SIZE, Row, against
from farwatch.tools.bench.timing import Entrant, Plan
from farwatch.tools.parity.table import KERNELS, check_kernel
from farwatch.tools.terminal import with_progress

_PIPELINE = f"{DEFAULT_PROFILE}, from raw frame to events"
_LEAST_SPEED = {"far": 15, "flicker": 6, "surprise": 1.25, "fraim": 0.6, _PIPELINE: 12}
_KERNEL_SHAPE = 256, 1216  # rows as long as those of a 16-megapixel frame's cells


def beside_mog2(plan: Plan) -> list[Row]:
    """On one thread, from padded, limited-range YUV. MOG2 and the running average get only its luma."""
    groups = itertools.groupby(sorted(plan.profiles, key=plan.size_for, reverse=True), plan.size_for)
    return [row for size, names in groups for row in _beside_mog2(timing.scene_frames(size), [*names], plan)]


def _beside_mog2(frames: Sequence[Frame], profiles: Sequence[str], plan: Plan) -> list[Row]:
    entrants = {_PIPELINE: timing.pipeline(frames)} if DEFAULT_PROFILE in profiles else {}
    entrants |= {"MOG2": timing.mog2(frames), "blurred running average": timing.running_average(frames)}
    entrants |= {"copy of a frame": timing.frame_copy(frames)}
    entrants |= {name: timing.detector(frames, name) for name in profiles}
    if DEFAULT_PROFILE in profiles:
        entrants |= {f"far, {key}": timing.detector(frames, "far", **{key: True}) for key in ("colour", "fine")}
    size = f"{frames[0].width}x{frames[0].height}"
    seconds = timing.race(entrants, plan.rounds, size)
    return [
        {"what": name, "size": size, "ms": 1000 * each, "frame copies": each / seconds["copy of a frame"]}
        | {"times as fast as MOG2": seconds["MOG2"] / each}
        | against(seconds["MOG2"] / each, least=_LEAST_SPEED.get(name) if plan.size == FULL_SIZE else None)
        for name, each in seconds.items()
    ]


def threads(plan: Plan) -> list[Row]:
    """Two threads against one. Two detectors that share no work show what this machine itself allows."""
    frames, rows = timing.scene_frames(plan.size), list[Row]()
    for name in plan.profiles:
        scores: dict[int, list[bytes]] = {1: [], 2: []}
        entrants = {
            str(count): _recording(timing.detector(frames, name, threads=count), scores[count]) for count in scores
        }
        entrants["pair"] = _side_by_side(timing.detector(frames, name), timing.detector(frames, name))
        one, two, pair = timing.race(entrants, plan.rounds, f"{name}, threads").values()
        figures: Row = {"what": name, "ms on one": 1000 * one, "ms on two": 1000 * two, "gain": one / two}
        target = against(one / two, least=1.7 if plan.size == FULL_SIZE else None)
        rows.append(figures | target | {"gain of two detectors": 2 * one / pair, "same bits": scores[1] == scores[2]})
    return rows


def _side_by_side(*entrants: Entrant) -> Entrant:
    workers = Workers(len(entrants))
    return entrants[0]._replace(step=lambda frame: workers.run([Job(each.step) for each in entrants], frame))


def _recording(entrant: Entrant, scores: list[bytes]) -> Entrant:
    return entrant._replace(step=lambda frame: scores.append(np.asarray(entrant.step(frame)).tobytes()))


def scaling(plan: Plan) -> list[Row]:
    """Nanoseconds per pixel on grey frames with a tenth of the pixels, with all, and with four times as many."""
    frames, (width, height) = [frame.grey() for frame in timing.scene_frames(plan.size)], plan.size
    rows, columns = (max(round(side / math.sqrt(10)), MIN_SIDE) for side in (height, width))
    sized = [[luma[-rows:, :columns].copy() for luma in frames], frames]
    if 4 * width * height <= MAX_PIXELS:
        sized.append([np.tile(luma, (2, 2)) for luma in frames[:4]])
    pixels = {f"{planes[0].size / 1e6:.3g} MP": planes for planes in sized}
    results = list[Row]()
    for name in (name for name in plan.profiles if name not in FRAIM_PROFILES):  # FRAIM shrinks large frames first
        entrants = {key: timing.detector([Frame(luma, 0) for luma in planes], name) for key, planes in pixels.items()}
        seconds = timing.race(entrants, plan.rounds, f"{name}, sizes")
        nanoseconds = {key: 1e9 * each / pixels[key][0].size for key, each in seconds.items()}
        spread = max(nanoseconds.values()) / min(nanoseconds.values())
        target = against(spread, most=1.3 if plan.size == FULL_SIZE else None)
        results.append({"what": name, **nanoseconds, "spread": spread, **target})
    return results


def kernels(plan: Plan) -> list[Row]:
    """Each kernel alone, on data that stays in the cache."""
    rows = list[Row]()
    for name in with_progress(KERNELS, "kernels"):
        passed = check_kernel(name).passed
        trial = KERNELS[name].build(np.random.default_rng(0), _KERNEL_SHAPE)
        seconds = min(timeit.repeat(trial.run, number=1, repeat=plan.rounds))
        rows.append(
            {"what": name, "ns per value": 1e9 * seconds / math.prod(_KERNEL_SHAPE), "within tolerance": passed}
        )
    return rows
