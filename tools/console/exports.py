"""Alerts as files to take away."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from typing import Any

from farwatch.tools.hub.history import History

_POSITION = ("bearing_deg", "range_m", "latitude", "longitude")
_HEADER = "time_utc time_trusted device event mark test score threshold width_px height_px duration_s end zones"
# A spreadsheet that splits at semicolons or tabs starts a cell after each of those too.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")


def as_csv(alerts: Iterable[dict[str, Any]]) -> Iterator[str]:
    """Line by line. The byte-order mark makes Excel read UTF-8."""
    yield "\ufeff" + _line([*_HEADER.split(), *_POSITION])
    for alert in alerts:
        latest, time = alert["latest"], datetime.fromtimestamp(alert["time"], timezone.utc)
        yield _line(
            [
                *(f"{time:%Y-%m-%d %H:%M:%S}", latest["time_trusted"], alert["device"], latest["event"], alert["mark"]),
                *(latest["test"], alert["peak"], latest["threshold"], *(alert.get("size") or (None, None))),
                *(latest["duration_s"], latest["reason"], ", ".join(alert["zones"])),
                *map(latest.get("position", {}).get, _POSITION),
            ]
        )


def as_zip(alert: dict[str, Any], history: History) -> bytes:
    pictures = {"snapshot.jpg": alert["snapshot"], "clip.mp4": alert["clip"]}
    pictures |= {f"crop-{index}.jpg": number for index, number in enumerate(alert["crops"], 1)}
    facts = {key: value for key, value in alert.items() if key not in ("number", "snapshot", "clip", "crops")}
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("alert.json", json.dumps(facts, indent=2))
        for name, number in pictures.items():
            if content := number and history.picture(number):
                archive.writestr(name, content)
    return file.getvalue()


def _line(cells: list[Any]) -> str:
    csv.writer(line := io.StringIO()).writerow(
        _FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell for cell in cells
    )
    return line.getvalue()
