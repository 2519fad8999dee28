"""Ground truth in MOT text form, `frame,id,x,y,w,h,...`, as people and spreadsheets save it."""

import contextlib
import csv
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from farwatch.edge.config.loading import with_plain_newlines
from farwatch.edge.errors import InputError
from farwatch.edge.system.files import read_whole

MAX_BYTES = 256 << 20
MAX_LINE = 10_000
MAX_TITLE_LINES = 20

_NO_ROWS = "found no row of numbers; the file must be MOT text: frame,id,x,y,w,h"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
_TWO_READINGS = re.compile(r"[-+]?[1-9]\d?([.,])\d{3}")  # as thousands, a longer number would lie outside any frame
_SURE_THOUSANDS = re.compile(r"(?<=\d)([\u00a0\u202f'\u2019](?=\d{3})|,(?=\d{3}\.)|\.(?=\d{3},))")
_COMMENT = re.compile(r"\s*(```|#(?!N/A|[A-Z/0]+[!?]))")  # but not a spreadsheet's error, such as #DIV/0!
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


class TruthBox(NamedTuple):
    """A target in one frame, in pixels from the top left."""

    x: float
    y: float
    width: float
    height: float
    id: int = -1
    scored: bool = True
    """False for a target that counts neither as a hit nor as a false alarm: MOT's confidence of 0."""


def read_truth(path: Path) -> dict[int, list[TruthBox]]:
    """Return the boxes of each frame that has any. Frames count from 1."""
    boxes: dict[int, list[TruthBox]] = {}
    columns, titles = _MOT_COLUMNS, 0
    lines = with_plain_newlines(read_whole(path, MAX_BYTES).decode("utf-8-sig", errors="replace")).split("\n")
    decimal_mark = functools.cache(lambda: _decimal_mark(lines))
    for number, line in enumerate(lines, 1):
        try:
            comment = _COMMENT.match(line)
            fields = _split(line[comment.end() :] if comment else line)
            if not any(fields):
                continue
            if not _is_numeric(fields) and (named := _named_columns(fields)):
                columns = named
            elif comment:
                continue
            elif not boxes and not _is_numeric(fields):
                if (titles := titles + 1) > MAX_TITLE_LINES:
                    raise ValueError(_NO_ROWS)
            else:
                frame, box = _parse_row(fields, columns, decimal_mark)
                boxes.setdefault(frame, []).append(box)
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    if titles and not boxes and columns is _MOT_COLUMNS:
        raise InputError(f"{path}, line 1: {_NO_ROWS}")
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
    marks = [mark for mark in ";|\t" if mark in line.replace(",\t", ",")]
    separator = marks[0] if marks else " " if spaced else ","
    fields = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    plain = (unicodedata.normalize("NFKC", _SURE_THOUSANDS.sub("", field)) for field in fields)
    return [field.strip().replace("\N{MINUS SIGN}", "-") for field in plain]


def _decimal_mark(lines: list[str]) -> str | None:
    """The mark in the first number that can be read only one way, such as 10.5. Plain MOT text has a point."""
    for line in lines:
        with contextlib.suppress(ValueError):  # that line's own turn will come
            fields = _split(line)
            numbers = filter(_NUMBER.fullmatch, fields if _is_numeric(fields) else ())
            if mark := re.search("[.,]", "".join(itertools.filterfalse(_TWO_READINGS.fullmatch, numbers))):
                return mark[0]
    is_from_spreadsheet = any(re.search('[;"\t]', line) for line in lines)
    return None if is_from_spreadsheet else "."


def _number(name: str, text: str, decimal_mark: Callable[[], str | None]) -> float:
    if (mark := _TWO_READINGS.fullmatch(text)) and mark[1] != decimal_mark():
        if decimal_mark() is None:
            raise ValueError(f"{name} is {text!r}, which may have decimals or thousands; save it without separators")
        return float(text.replace(mark[1], ""))
    return float(text.replace(",", "."))


def _is_numeric(fields: list[str]) -> bool:
    """Whether this is meant as a row of values, perhaps with a slip in it, and not as a title or a header."""
    numbers = sum(bool(_NUMBER.fullmatch(field)) for field in fields)
    return numbers >= 3 or numbers > sum(map(bool, fields)) / 2


def _named_columns(fields: list[str]) -> dict[str, int] | None:
    """Return the positions that a header gives, or None for a title or for headings that are not known."""
    names = [_COLUMN_OF_HEADING.get(re.sub(r"\(.*\)|[^a-z0-9]", "", field.lower())) for field in fields]
    if "frame" in names and "not a MOT box" in names and not {*_REQUIRED} <= {*names}:
        raise ValueError(f"column {fields[names.index('not a MOT box')]!r}: a box must be left, top, width, height")
    # MOT's own header has x and y again at its end, as world coordinates, so the first of a name wins.
    columns = {name: names.index(name) for name in _MOT_COLUMNS if name in names}
    return columns if all(name in columns for name in _REQUIRED) else None


def _parse_row(
    fields: list[str], columns: dict[str, int], decimal_mark: Callable[[], str | None]
) -> tuple[int, TruthBox]:
    needed = 1 + max(columns[name] for name in _REQUIRED)
    if len(fields) < needed:
        raise ValueError(f"found {len(fields)} of the {needed} values that a box needs (frame, id, x, y, w, h)")
    values = {"id": -1.0, "scored": 1.0}
    for name, position in columns.items():
        text = fields[position] if position < len(fields) else ""
        if _NUMBER.fullmatch(text):
            values[name] = _number(name, text, decimal_mark)
        elif name in _REQUIRED:
            raise ValueError(f"{name} is {text[:40]!r}, which is not a number")
    frame, x, y, width, height = (values[name] for name in _REQUIRED)
    if frame < 1 or not frame.is_integer():
        raise ValueError(f"frame is {frame:g}, but frames are whole numbers from 1")
    if min(width, height) <= 0:
        raise ValueError(f"the box measures {width:g}x{height:g}, but both sides must be above 0")
    return int(frame), TruthBox(x, y, width, height, int(values["id"]), values["scored"] != 0)
