"""Fresh training clips, watched side by side in other processes."""

import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from farwatch.edge.events.network import Network
from farwatch.edge.system.board import cores
from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.evaluation.held_out import gave_a_sprite
from farwatch.tools.synthetic.sprites import Sprite
from farwatch.tools.terminal import with_progress
from farwatch.tools.train.cast import Figures
from farwatch.tools.train.footage import Footage, StoredFootage, generated_footage, store_footage
from farwatch.tools.train.real_targets import cut_outs
from farwatch.tools.train.samples import Record, Samples, watch
from farwatch.tools.train.training_clip import TrainingClip

GENERATED = -1
"""Stands for generated ground among the indices of footage."""

_CLIPS_A_JOB = 10
_LEAST_FIGURES = 3  # a clip that gives fewer would have them drawn too often


def prepare(clips: Sequence[Clip], folder: Path) -> tuple[list[StoredFootage], Figures]:
    """Decode the clips into a folder, and cut out their real targets."""
    paths = [folder / f"footage-{index}" for index in range(len(clips))]
    with processes() as pool:
        prepared = [*with_progress(pool.map(_prepare, clips, paths), "Reading the footage", len(clips))]
    return [stored for stored, _ in prepared], [figures for _, figures in prepared if len(figures) >= _LEAST_FIGURES]


def _prepare(clip: Clip, path: Path) -> tuple[StoredFootage, list[list[Sprite]]]:
    stored = store_footage(clip, path)
    footage = stored.open()
    may_cut = footage.targets and not gave_a_sprite(clip)
    return stored, cut_outs(footage.pictures, footage.fps, footage.targets) if may_cut else []


def begin_gathering(
    pool: ProcessPoolExecutor,
    indices: Sequence[int],
    weathers: Sequence[int],
    model: Path,
    seed: list[int],
    *,
    are_drills: bool = False,
) -> Iterator[tuple[Record, Samples]]:
    """Start on one training clip from each of these footages. The result does not depend on the cores."""
    jobs = [indices[first : first + _CLIPS_A_JOB] for first in range(0, len(indices), _CLIPS_A_JOB)]
    futures = [pool.submit(_run, job, weathers, model, [*seed, number], are_drills) for number, job in enumerate(jobs)]
    return (clip for _ in jobs for clip in futures.pop(0).result())


@contextmanager
def processes(stored: Sequence[StoredFootage] = (), figures: Figures = ()) -> Iterator[ProcessPoolExecutor]:
    """One for each core, with this footage open. Work that has not begun is dropped at the end."""
    pool = ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn"), _open, (stored, figures))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


# Each gathering process keeps these for as long as it lives.
_footages: list[Footage] = []
_figures: list[Sequence[Sequence[Sprite]]] = []


def _open(stored: Sequence[StoredFootage], figures: Figures) -> None:
    cv2.setNumThreads(1)
    _footages.extend(each.open() for each in stored)
    _figures.extend(figures)


def _run(
    indices: Sequence[int], weathers: Sequence[int], model: Path, seed: list[int], are_drills: bool
) -> list[tuple[Record, Samples]]:
    random, network, harvest = np.random.default_rng(seed), Network(model), []
    for index in indices:
        footage = generated_footage(random) if index == GENERATED else _footages[index]
        clip = TrainingClip(footage, random, [_footages[each] for each in weathers], _figures, is_drill=are_drills)
        harvest.append(watch(clip, network, random))
    return harvest
