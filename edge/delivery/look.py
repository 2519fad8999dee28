"""A picture on request: the whole view or one chip, with the scores behind it. Privacy zones give away neither."""

import base64
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from farwatch.edge.delivery.commands import Command, Reply
from farwatch.edge.detector.profiles import PROFILES
from farwatch.edge.errors import InputError
from farwatch.edge.events.pictures import Photographer, to_jpeg
from farwatch.edge.events.settings import WatchSettings
from farwatch.edge.events.sightings import Box
from farwatch.edge.events.zones import blank_private
from farwatch.edge.frame import MAX_SIDE, Frame, Pixels

MAX_CHIPS = 1 << 15  # more would be under four pixels each in the view
_CLOSE_UP_PX = 1024
_MASK_PX = 2048

Index = Annotated[int, Field(ge=0, le=MAX_SIDE)]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class PictureCommand(Command):
    """A request on `command/picture`."""

    chip: tuple[Index, Index] | None = None
    """The column and row of a chip to see at full resolution. The default is the whole view, made small."""


class PictureReply(Reply):
    """The answer to `command/picture`, if it is granted."""

    jpeg: str
    """In base64."""
    box: tuple[Index, Index, Side, Side]
    """The part of the frame that the picture shows: x, y, width and height."""
    frame_size: tuple[Side, Side]
    chip_size: tuple[Side, Side]
    scores: list[list[float | None]]
    """Of the whole view: chip rows × chip columns, with null where a chip touches a privacy zone."""
    threshold: float
    resting: float
    """The score of a scene in which nothing happens."""
    sharpness: float | None
    """Of one chip. It is highest where the lens is in focus, and compares only with other looks at that chip."""


@dataclass(frozen=True, slots=True)
class Moment:
    """All that a look needs. Nothing writes to these later, so another thread may take its time."""

    frame: Frame
    scores: NDArray[np.float64]
    settings: WatchSettings


def look(command: PictureCommand, moment: Moment) -> PictureReply:
    frame, settings = moment.frame, moment.settings
    photographer, size = Photographer(frame, settings.zones), (frame.width, frame.height)
    if command.chip is None:
        box, picture, sharp, scores = Box(0, 0, *size), photographer.view, None, _public_scores(moment)
    else:
        box = _middle_of_chip(command.chip, settings.detector.chip, size)
        picture, scores = photographer.exact(box), []
        public = np.full(picture.shape[:2], 255, np.uint8)
        blank_private(public, settings.zones, size, box[:2], 1)
        sharp = sharpness(picture, public)
    return PictureReply(
        id=command.id,
        ok=True,
        jpeg=base64.b64encode(to_jpeg(picture, 90 if command.chip else 75)).decode(),
        box=box,
        frame_size=size,
        chip_size=settings.detector.chip,
        scores=scores,
        threshold=settings.threshold,
        resting=PROFILES[settings.detector.profile].resting,
        sharpness=sharp,
    )


def sharpness(picture: Pixels, counted: Pixels) -> float | None:
    """Tenengrad, as the RMS slope in thousandths of the mean brightness, so that exposure does not move it."""
    # The blur keeps sensor noise from passing for detail, and the erosion does the same for a blanked zone's edge.
    grey = cv2.GaussianBlur(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY).astype(np.float32), (5, 5), 1)
    inside = cv2.erode(counted, np.ones((9, 9), np.uint8)) > 0
    if not inside.any():
        return None
    slopes = sum(cv2.Sobel(grey, -1, *order, scale=1 / 8)[inside] ** 2 for order in ((1, 0), (0, 1)))
    return round(1000 * float(np.sqrt(np.mean(slopes))) / max(float(np.mean(grey[inside])), 1), 2)


def _middle_of_chip(place: tuple[int, int], chip: tuple[int, int], frame_size: tuple[int, int]) -> Box:
    start = np.multiply(place, chip)
    size = np.minimum(start + chip, frame_size) - start
    if size.min() <= 0:
        raise InputError(f"the frame has no chip at column {place[0]}, row {place[1]}")
    shown = np.minimum(size, _CLOSE_UP_PX)
    return Box(*(start + (size - shown) // 2).tolist(), *shown.tolist())


def _public_scores(moment: Moment) -> list[list[float | None]]:
    """A chip's score would tell that someone is moving in its private part."""
    if moment.scores.size > MAX_CHIPS:
        return []
    width, height = moment.frame.width, moment.frame.height
    step = -(-max(width, height) // _MASK_PX)
    public = np.ones((-(-height // step), -(-width // step)), np.uint8)
    blank_private(public, moment.settings.zones, (width, height), (0, 0), step)
    chip_width, chip_height = moment.settings.detector.chip
    public = np.minimum.reduceat(public, np.arange(0, height, chip_height) // step, axis=0)
    public = np.minimum.reduceat(public, np.arange(0, width, chip_width) // step, axis=1)
    return [
        [float(f"{score:.4g}") if is_public else None for score, is_public in zip(*row, strict=True)]
        for row in zip(moment.scores, public, strict=True)
    ]
