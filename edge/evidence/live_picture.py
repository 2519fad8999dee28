"""A picture on request: the whole view or one chip, with the scores behind it. Privacy zones give away neither."""

import base64
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.errors import InputError
from farwatch.edge.evidence.pictures import Photographer, to_jpeg
from farwatch.edge.frame import Box, Pixels
from farwatch.edge.privacy.mask import MaskedFrame
from farwatch.edge.protocol.commands import PictureCommand, PictureReply

MAX_CHIPS = 1 << 15  # more would be under four pixels each in the view
_CLOSE_UP_PX = 1024


@dataclass(frozen=True, slots=True)
class ScoredFrame:
    """All that a live picture needs. Nothing writes to these later, so another thread may take its time."""

    frame: MaskedFrame
    scores: NDArray[np.float64]
    settings: WatchSettings


def live_picture(command: PictureCommand, scored: ScoredFrame) -> PictureReply:
    frame, settings = scored.frame, scored.settings
    size = frame.size
    if command.chip is None:
        box, picture, sharp, scores = frame.whole, Photographer(frame).view, None, _public_scores(scored)
    else:
        box = _middle_of_chip(command.chip, settings.detector.chip, size)
        picture, scores = frame.bgr(box), []
        sharp = sharpness(picture, frame.public(box))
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


def _public_scores(scored: ScoredFrame) -> list[list[float | None]]:
    if scored.scores.size > MAX_CHIPS:
        return []
    public = scored.frame.public_chips(scored.settings.detector.chip)
    return [
        [float(f"{score:.4g}") if is_public else None for score, is_public in zip(*row, strict=True)]
        for row in zip(scored.scores, public, strict=True)
    ]
