"""Samples from many takes, made side by side in other processes."""

import io
import multiprocessing
import os
import pickle
import zlib
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from farwatch.edge.events.network import Network
from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.terminal import with_progress
from farwatch.tools.train.footage import generated_footage, read_footage
from farwatch.tools.train.samples import Record, Samples, record_take
from farwatch.tools.train.takes import Take, Weather, weather_of

_GENERATED_PER_JOB, _TAKES_PER_GROUND = 40, 4
_MOST_PROCESSES = 4  # each holds up to a gigabyte of footage
_WEATHER_FRAMES, _WEATHERS_PER_JOB = 100, 5


class _Job(NamedTuple):
    clip: Clip | None
    """None stands for generated ground."""
    takes: int
    seed: list[int]
    weathers: Sequence[Weather]
    scout: Path | None


def gather(path: Path, clips: Sequence[Clip], *, takes: int, generated: int, seed: int, scout: Path | None) -> Samples:
    """Cut so many `takes` from each empty clip, and a few from each with targets. What is at `path` is used again."""
    index = path.with_suffix(".records")
    if not index.exists():
        random = np.random.default_rng([seed, zlib.crc32(path.name.encode())])
        empty = with_progress([clip for clip in clips if not clip.boxes], "Reading the weather")
        weathers = [weather_of(read_footage(clip, _WEATHER_FRAMES), random) for clip in empty]
        counts: list[tuple[Clip | None, int]] = [(clip, _takes_of(clip, takes)) for clip in clips]
        counts += [(None, min(left, _GENERATED_PER_JOB)) for left in range(generated, 0, -_GENERATED_PER_JOB)]
        jobs = []
        for clip, count in counts:
            chosen = [weathers[k] for k in random.permutation(len(weathers))[:_WEATHERS_PER_JOB]]
            jobs.append(_Job(clip, count, random.integers(1 << 32, size=2).tolist(), chosen, scout))
        records, processes = [], min(os.cpu_count() or 1, _MOST_PROCESSES)
        with path.open("wb") as file, ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
            for found, crops in with_progress(pool.map(_run, jobs), f"Gathering {path.stem}", len(jobs)):
                records += found
                file.write(crops)
        index.write_bytes(pickle.dumps(records))
    return Samples(pickle.loads(index.read_bytes()), path)


def _takes_of(clip: Clip, takes: int) -> int:
    boxes = sum(map(len, clip.boxes.values()))
    return max(round(takes * min(boxes / 12_000, 0.2)), 1) if boxes else takes


def _run(job: _Job) -> tuple[list[Record], bytes]:
    cv2.setNumThreads(1)
    random, crops, records = np.random.default_rng(job.seed), io.BytesIO(), []
    footage = read_footage(job.clip) if job.clip else None
    scout = Network(job.scout) if job.scout else None
    for number in range(job.takes):
        if not footage or (footage.is_generated and number % _TAKES_PER_GROUND == 0):
            footage = generated_footage(random)
        records.append(record_take(Take(footage, random, job.weathers), scout, random, crops))
    return records, crops.getvalue()
