"""A method's worst misses and false alarms, and pictures of them."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from farwatch.edge.frame import Frame, Pixels
from farwatch.tools.evaluation.chips import NEGATIVE, POSITIVE, Rule
from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.evaluation.scoring import ChipLog
from farwatch.tools.evaluation.truth import TruthBox

SHOWN = 6
FRAMES_APART = 30  # or one mistake would fill the page
SIDE_PX = 200
CHANGE_GAIN = 4

_CHIP_COLOUR, _TARGET_COLOUR = (0, 200, 255), (255, 200, 0)


class Mistake(NamedTuple):
    clip: Clip
    frame: int
    row: int
    column: int
    score: float


def worst_mistakes(
    logs: Mapping[Clip, ChipLog], method: str, rule: Rule, threshold: float, label: int
) -> list[Mistake]:
    """The lowest target chips that did not fire (`POSITIVE`), or the highest empty ones that did (`NEGATIVE`).

    Each clip gives its worst before any gives its second worst.
    """
    sign = 1 if label == NEGATIVE else -1
    ranked = []
    for clip, log in logs.items():
        scores = log.scores[method]
        wrong = (log.labels[rule] == label) & (scores <= threshold if label == POSITIVE else scores > threshold)
        badness = np.where(wrong, sign * scores, -np.inf)
        for turn in range(SHOWN):
            index, row, column = map(int, np.unravel_index(badness.argmax(), badness.shape))
            if badness[index, row, column] == -np.inf:
                break
            mistake = Mistake(clip, clip.first_scored_frame + index, row, column, float(scores[index, row, column]))
            ranked.append((turn, mistake))
            badness[max(0, index - FRAMES_APART + 1) : index + FRAMES_APART] = -np.inf
    ranked.sort(key=lambda entry: (entry[0], -sign * entry[1].score))
    return sorted((mistake for _, mistake in ranked[:SHOWN]), key=lambda mistake: -sign * mistake.score)


def picture_mistakes(mistakes: Iterable[Mistake]) -> Iterator[tuple[Mistake, bytes]]:
    """Read each clip once more, and yield a JPEG for each mistake."""
    wanted: dict[Clip, dict[int, list[Mistake]]] = {}
    for mistake in mistakes:
        wanted.setdefault(mistake.clip, {}).setdefault(mistake.frame, []).append(mistake)
    for clip, by_frame in wanted.items():
        before = None
        for number, frame in itertools.islice(clip.frames(), max(by_frame)):
            for mistake in by_frame.get(number, ()):
                yield mistake, cv2.imencode(".jpg", _picture(mistake, frame, before or frame))[1].tobytes()
            before = frame


def _picture(mistake: Mistake, frame: Frame, before: Frame) -> Pixels:
    """The chip in its surroundings, beside the change since the frame before."""
    chip = mistake.clip.grid.box(mistake.row, mistake.column)
    side = min(max(mistake.clip.grid.chip) * 3 // 2, frame.width, frame.height)
    left = int(np.clip(chip.x + (chip.width - side) / 2, 0, frame.width - side))
    top = int(np.clip(chip.y + (chip.height - side) / 2, 0, frame.height - side))
    now, earlier = (one.bgr(slice(top, top + side), slice(left, left + side)) for one in (frame, before))
    change = cv2.convertScaleAbs(cv2.absdiff(now, earlier), alpha=CHANGE_GAIN)
    method = cv2.INTER_NEAREST if side < SIDE_PX else cv2.INTER_AREA
    halves = [cv2.resize(half, (SIDE_PX, SIDE_PX), interpolation=method) for half in (now, change)]

    def outline(box: TruthBox, colour: tuple[int, int, int]) -> None:
        corners = (np.array([[box.x, box.y], [box.x + box.width, box.y + box.height]]) - (left, top)) * SIDE_PX / side
        first, last = corners.clip(-2, SIDE_PX + 2).astype(int).tolist()
        for half in halves:
            cv2.rectangle(half, first, last, colour)

    outline(chip, _CHIP_COLOUR)
    for box in mistake.clip.boxes.get(mistake.frame, ()):
        outline(box, _TARGET_COLOUR)
    return np.asarray(cv2.hconcat(halves), np.uint8)
