"""Labelled clips on disk. docs/reference/evaluate.md describes the layout."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from farwatch.edge.config.detector import DEFAULT_CHIP, ChipSide
from farwatch.edge.config.spelling import stray_in
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame
from farwatch.edge.sources import open_footage
from farwatch.tools.evaluation.chips import ChipGrid, Labels, Mask, Rule
from farwatch.tools.evaluation.pictures import read_image
from farwatch.tools.evaluation.truth import TruthBox, read_truth
from farwatch.tools.terminal import path_text

log = logging.getLogger(__name__)

LEARNING_FRAMES = 60  # no profile needs longer

_VIDEO_SUFFIXES = {
    *(".264", ".265", ".3gp", ".asf", ".avi", ".dav", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg"),
    *(".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".y4m"),
}
_IMAGE_FOLDERS = {"frames", "img1"}


_MOST_FRAMES, _MOST_MOVERS = 100_000, 100
_Length = Annotated[FiniteFloat, Field(gt=0)]


class _Origin(BaseModel):
    repository: str | None = None


_KeyFrame = tuple[Annotated[int, Field(ge=1, le=_MOST_FRAMES)], FiniteFloat, FiniteFloat, _Length, _Length]


class _Mover(BaseModel):
    boxes: list[_KeyFrame] = Field(min_length=1)
    """Frame, x, y, width and height."""


class _Meta(BaseModel):
    """`meta.json`. Other keys, such as credits, are for people."""

    fps: float | None = Field(None, gt=0, allow_inf_nan=False)
    chip: tuple[ChipSide, ChipSide] = DEFAULT_CHIP
    first_scored_frame: int = Field(LEARNING_FRAMES + 1, ge=1)
    last_scored_frame: int | None = Field(None, ge=1)
    origin: Annotated[_Origin | Any, Field(union_mode="left_to_right")] = None
    movers: list[_Mover] | None = Field(None, max_length=_MOST_MOVERS)
    """Some of the clip's targets, in place of a gt.txt. Even an empty list means that the clip is not empty."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Clip:
    name: str
    footage: Path
    fps: float
    own_timestamps: bool
    """Whether frames keep the file's times, because `meta.json` gives no rate."""
    grid: ChipGrid
    first_scored_frame: int
    last_scored_frame: int | None
    """None scores to the end."""
    boxes: dict[int, list[TruthBox]]
    inside: Mask | None = None
    """The chips that can be false alarms: those wholly in the white of `roi.png`."""
    frame_limit: int | None = None
    """Stop early at this frame, for a quick look."""
    skipped_frames: int = 0
    """Leave out so many at the start."""
    source: str | None = None
    """The repository that it came from."""
    lists_all_targets: bool = True
    """If not, what lies beside its boxes is unknown: it is never a false alarm, nor an example of clutter."""

    @property
    def is_empty(self) -> bool:
        return self.lists_all_targets and not self.boxes

    def frames(self) -> Iterator[tuple[int, Frame]]:
        """Yield every frame up to the last scored one, numbered from 1."""
        stop = min(filter(None, (self.last_scored_frame, self.frame_limit)), default=None)
        number = 0
        with open_footage(self.footage, None if self.own_timestamps else self.fps) as source:
            for number, frame in enumerate(itertools.islice(source, stop), 1):
                if source.lost_frames:
                    raise InputError(f"{self.footage}: frame {number} is damaged, so later labels would not line up")
                if (frame.width, frame.height) != (self.grid.width, self.grid.height):
                    raise InputError(f"{self.footage}: the frame size changes at frame {number}")
                if number > self.skipped_frames:
                    yield number, frame
        if number != stop:
            self._check_length(number)

    def labels(self, number: int, rule: Rule) -> Labels:
        return self.grid.label(self.boxes.get(number, ()), rule, self.inside)

    def shortened(self, scored_frames: int) -> "Clip":
        return dataclasses.replace(self, frame_limit=self.first_scored_frame + scored_frames - 1)

    def _check_length(self, frames: int) -> None:
        # Without labels to line up, a container that counts a frame more than it shows does no harm.
        last = (self.last_scored_frame or 0) if self.boxes else 0
        expected = {
            "scoring starts at frame {} (first_scored_frame in meta.json)": self.first_scored_frame,
            "scoring ends at frame {} (last_scored_frame in meta.json)": last,
            "gt.txt has a box in frame {}": max(self.boxes, default=0),
        }
        for claim, number in expected.items():
            if number > frames:
                raise InputError(f"{self.footage} has {frames} frames, but {claim.format(number)}")


def load_clips(path: Path, chip: tuple[int, int] | None = None) -> list[Clip]:
    """Load one clip, or every clip of a set in order of name. `chip` replaces the size in each `meta.json`."""
    if not path.exists():
        raise InputError(f"{path}: no such folder")
    if _footage(path.parent) == [path] and _is_described(path.parent):  # or its targets would count as false alarms
        return [load_clip(path.parent, chip)]
    if path.is_file() or _is_described(path):
        return [load_clip(path, chip)]
    inner = [folder for folder in _entries(path) if folder.is_dir() and (_is_described(folder) or _footage(folder))]
    if not (found := inner or _footage(path)):
        raise InputError(f"{path}: found no clip; a clip is a folder with a video and its gt.txt")
    return [load_clip(one, chip) for one in found]


def load_clip(path: Path, chip: tuple[int, int] | None = None) -> Clip:
    """Read everything but the frames, so that a bad file is refused before any long run.

    Bare footage, with no folder of its own, has no targets.
    """
    footage = [path] if path.is_file() or path.name.lower() in _IMAGE_FOLDERS else _footage(path)
    if len(footage) != 1:
        found = ", ".join(one.name for one in footage) or f"none (videos end in {' '.join(sorted(_VIDEO_SUFFIXES))})"
        raise InputError(f"{path}: a clip needs one video or one folder named frames, but it has {found}")
    meta = _read_meta(_named(path, "meta.json"))
    with open_footage(footage[0], meta.fps) as source:
        first = next(iter(source))
    grid = ChipGrid(first.width, first.height, chip or meta.chip)
    roi, has_movers = _named(path, "roi.png"), meta.movers is not None and not _truth_file(path)
    is_scored_throughout = has_movers and "first_scored_frame" not in meta.model_fields_set
    return Clip(
        name=folder_name(path),
        footage=footage[0],
        fps=source.fps,
        own_timestamps=meta.fps is None,
        grid=grid,
        first_scored_frame=1 if is_scored_throughout else meta.first_scored_frame,
        last_scored_frame=meta.last_scored_frame,
        boxes=_between_key_frames(meta.movers or []) if has_movers else _read_boxes(path, grid),
        inside=np.zeros(grid.shape, bool) if has_movers else _read_roi(roi, grid) if roi else None,
        source=meta.origin.repository if isinstance(meta.origin, _Origin) else None,
        lists_all_targets=not has_movers,
    )


def folder_name(path: Path) -> str:
    """The name as given, so that two links to one folder stay apart, but never `.` or `..`."""
    return path_text(path.resolve().name if path.name in ("", "..") else path.name)


def _entries(folder: Path | None) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not p.name.startswith(".")) if folder and folder.is_dir() else []


def _named(folder: Path | None, name: str) -> Path | None:
    return next((path for path in _entries(folder) if path.name.lower() == name), None)


def _footage(folder: Path) -> list[Path]:
    return [p for p in _entries(folder) if p.suffix.lower() in _VIDEO_SUFFIXES or p.name.lower() in _IMAGE_FOLDERS]


def _truth_file(folder: Path) -> Path | None:
    found = _named(folder, "gt.txt") or _named(_named(folder, "gt"), "gt.txt")  # MOTChallenge has it a level down
    if not found and (misnamed := [path for path in _entries(folder) if path.name.lower().startswith("gt.")]):
        raise InputError(f"{misnamed[0]}: ground truth must be named gt.txt")
    return found


def _is_described(folder: Path) -> bool:
    return bool(_truth_file(folder) or (_named(folder, "meta.json") and _footage(folder)))


def _read_meta(path: Path | None) -> _Meta:
    text = path.read_text("utf-8-sig", errors="replace") if path else "{}"
    if not text.strip():
        raise InputError(f"{path}: the file is empty")
    try:
        meta = _Meta.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        line = re.search(r"line (\d+)", fault["msg"]) if fault["type"] == "json_invalid" else None
        cause = fault["msg"] + (stray_in(text, int(line[1])) if line else "")
        raise InputError(": ".join(map(str, [path, *fault["loc"][:1], cause]))) from None
    if meta.last_scored_frame and meta.last_scored_frame < meta.first_scored_frame:
        raise InputError(f"{path}: last_scored_frame comes before first_scored_frame ({meta.first_scored_frame})")
    return meta


def _read_boxes(folder: Path, grid: ChipGrid) -> dict[int, list[TruthBox]]:
    if (path := _truth_file(folder)) is None:
        return {}
    boxes = read_truth(path)
    every = [box for frame in boxes.values() for box in frame]
    if every and all(max(box.x, box.y, box.width, box.height) <= 1 for box in every):
        raise InputError(f"{path}: the boxes look like fractions of the frame, but they must be in pixels")
    if outside := sum(box.x >= grid.width or box.y >= grid.height for box in every):
        log.warning("%s: %d boxes lie outside the %dx%d frame", path, outside, grid.width, grid.height)
    return boxes


def _between_key_frames(movers: list[_Mover]) -> dict[int, list[TruthBox]]:
    boxes: dict[int, list[TruthBox]] = {}
    for number, mover in enumerate(movers):
        key_frames, *sides = np.array(sorted(mover.boxes)).T
        frames = range(int(key_frames[0]), int(key_frames[-1]) + 1)
        for frame, *box in zip(frames, *(np.interp(frames, key_frames, side).tolist() for side in sides), strict=True):
            boxes.setdefault(frame, []).append(TruthBox._make([*box, number, True]))
    return boxes


def _read_roi(path: Path, grid: ChipGrid) -> Mask:
    image = read_image(path, cv2.IMREAD_GRAYSCALE)
    if image.shape != (grid.height, grid.width):
        raise InputError(f"{path}: this must be a picture of the video's size, {grid.width}x{grid.height}")
    return grid.wholly_inside(np.asarray(image) > 127)
