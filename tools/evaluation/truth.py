"""Ground truth in MOT text form, `frame,id,x,y,w,h,...`, as people and spreadsheets save it."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

from farwatch.edge.errors import InputError

MAX_BYTES = 256 << 20
MAX_LINE = 10_000

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
_MOT_COLUMNS = {"frame": 0, "id": 1, "x": 2, "y": 3, "width": 4, "height": 5, "scored": 6}
_REQUIRED = ("frame", "x", "y", "width", "height")
_HEADINGS = {
    "frame": "frame frameid frameno framenumber frameindex",
    "id": "id trackid objectid targetid identity",
    "x": "x left bbleft bboxleft x1 xmin",
    "y": "y top bbtop bboxtop y1 ymin",
    "width": "w width bbwidth bboxwidth",
    "height": "h height bbheight bboxheight",
    "scored": "conf confidence notignored",
    "not a MOT box": "x2 y2 xmax ymax right bottom cx cy xcenter ycenter",
}
_COLUMN_OF_HEADING = {heading: column for column, headings in _HEADINGS.items() for heading in headings.split()}


class Box(NamedTuple):
    """A target in one frame, in pixels from the top left."""

    x: float
    y: float
    width: float
    height: float
    id: int = -1
    scored: bool = True
    """False for a target that counts neither as a hit nor as a false alarm: MOT's confidence of 0."""


def read_truth(path: Path) -> dict[int, list[Box]]:
    """Return the boxes of each frame that has any. Frames count from 1."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: ground truth may take at most {MAX_BYTES >> 20} MB")
    boxes: dict[int, list[Box]] = {}
    columns = _MOT_COLUMNS
    for number, line in enumerate(path.read_text("utf-8-sig", errors="replace").split("\n"), 1):
        try:
            fields = _split(line.strip())
            if not any(fields) or fields[0].startswith("#"):
                columns = columns if boxes else _named_columns(fields) or columns
            elif not boxes and _is_prose(fields):
                columns = _named_columns(fields) or columns
            else:
                frame, box = _parse_row(fields, columns)
                boxes.setdefault(frame, []).append(box)
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    return boxes


def _split(line: str) -> list[str]:
    if "\0" in line:
        raise ValueError("this is not UTF-8 text; save the file as UTF-8")
    if len(line) > MAX_LINE:
        raise ValueError(f"a line may have at most {MAX_LINE} characters")
    # A comma separates fields only where nothing else does. Otherwise it is a decimal mark.
    words = line.split()
    spaced = len(words) >= len(_REQUIRED) and not any("," in (word[0], word[-1]) for word in words)
    spaced &= all(word.count(",") <= 1 for word in words)
    separator = next((mark for mark in ";\t|" if mark in line), " " if spaced else ",")
    return [field.strip() for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _is_prose(fields: list[str]) -> bool:
    """Whether this is a title or a header. A row of numbers with a slip in it is not."""
    words = " ".join(fields).split()
    return 2 * sum(bool(_NUMBER.fullmatch(word)) for word in words) < len(words)


def _named_columns(fields: list[str]) -> dict[str, int] | None:
    """Return the positions that a header gives, or None for a title or for headings that are not known."""
    names = [_COLUMN_OF_HEADING.get(re.sub(r"\(.*\)|[^a-z0-9]", "", field.lower())) for field in fields]
    if "frame" in names and "not a MOT box" in names and not {*_REQUIRED} <= {*names}:
        raise ValueError(f"column {fields[names.index('not a MOT box')]!r}: a box must be left, top, width, height")
    # MOT's own header has x and y again at its end, as world coordinates, so the first of a name wins.
    columns = {name: names.index(name) for name in _MOT_COLUMNS if name in names}
    return columns if all(name in columns for name in _REQUIRED) else None


def _parse_row(fields: list[str], columns: dict[str, int]) -> tuple[int, Box]:
    needed = 1 + max(columns[name] for name in _REQUIRED)
    if len(fields) < needed:
        raise ValueError(f"found {len(fields)} of the {needed} values that a box needs (frame, id, x, y, w, h)")
    values = {"id": -1.0, "scored": 1.0}
    for name, position in columns.items():
        text = fields[position] if position < len(fields) else ""
        if _NUMBER.fullmatch(text):
            values[name] = float(text.replace(",", "."))
        elif name in _REQUIRED:
            raise ValueError(f"{name} is {text[:40]!r}, which is not a number")
    frame, x, y, width, height = (values[name] for name in _REQUIRED)
    if frame < 1 or not frame.is_integer():
        raise ValueError(f"frame is {frame:g}, but frames are whole numbers from 1")
    if min(width, height) <= 0:
        raise ValueError(f"the box measures {width:g}x{height:g}, but both sides must be above 0")
    return int(frame), Box(x, y, width, height, int(values["id"]), values["scored"] != 0)
