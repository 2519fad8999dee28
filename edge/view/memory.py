"""The view on the card, so that a camera that was covered or turned while it was off can tell."""

import io
import logging
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import cv2
import numpy as np

from farwatch.edge.frame import MIN_SIDE, Frame, Pixels
from farwatch.edge.system.files import write_whole
from farwatch.edge.system.threads import JobQueue
from farwatch.edge.view.known import KnownView, Squares
from farwatch.edge.view.summary import GRID, NIGHT_BRIGHTNESS, FrameSummary, likeness, resized

log = logging.getLogger(__name__)

_VERSION = 1
_MOST_LIGHTS = 6
_MOST_WAITING = 4  # each offer holds a frame, and a card can hang
_WRITE_EVERY_S, _WRITES_AT_ONCE = 3600.0, 3


class Setup(NamedTuple):
    """A view is of no use once any of this has changed."""

    width: int
    height: int
    revision: int


class _Stored(NamedTuple):
    setup: Setup | None = None
    zones: frozenset[str] = frozenset()
    """The keys of the privacy zones that every view leaves out."""
    views: tuple[KnownView, ...] = ()
    """One for each light, the newest first."""


class ViewMemory:
    """It writes on its own thread, and only for a new light, so an idle camera soon writes nothing."""

    def __init__(self, state_dir: Path) -> None:
        self._path, self._jobs = state_dir / "view.npz", JobQueue("view")
        self._stored, self._fault = _Stored(), ""
        try:
            self._stored = _decoded(self._path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, EOFError, LookupError, TypeError, ValueError, zipfile.BadZipFile) as error:
            log.warning("%s cannot be used, so the view is learned anew: %s", self._path, error)
        self._zones, self._is_superseded = frozenset[str](), False
        self._next_write = monotonic()

    @property
    def problem(self) -> str | None:
        return self._fault or self._jobs.problem

    def recall(self, setup: Setup) -> Sequence[KnownView]:
        stored = self._stored
        return stored.views if stored.setup == setup else ()

    def protect(self, zones: frozenset[str]) -> None:
        """Take the keys of the privacy zones in force. What was stored before one of them is deleted."""
        if zones != self._zones:
            self._zones = zones
            self._jobs.put(partial(self._delete_unless_without, zones))

    def forget(self) -> None:
        """Let the next view replace all others."""
        self._jobs.put(self._supersede)

    def offer(self, view: KnownView, setup: Setup, zones: frozenset[str], public: Callable[[], Pixels | None]) -> None:
        """`public` gives a mask of what lies outside those privacy zones, or None if that is not known."""
        if self._jobs.waiting < _MOST_WAITING:
            self._jobs.put(partial(self._keep, replace(view), setup, zones, public))

    def close(self, timeout_s: float) -> None:
        self._jobs.close(timeout_s)

    def _supersede(self) -> None:
        self._is_superseded = True

    def _delete_unless_without(self, zones: frozenset[str]) -> None:
        if not zones <= self._stored.zones:
            self._supersede()
            try:
                self._path.unlink()
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError as error:
                self._fault = (
                    f"the stored view still shows a privacy zone, since it cannot be deleted: {error.strerror}"
                )

    def _keep(self, view: KnownView, setup: Setup, zones: frozenset[str], public: Callable[[], Pixels | None]) -> None:
        older = () if self._is_superseded or zones - self._stored.zones else self.recall(setup)
        now = monotonic()
        if any(_is_same_light(view, other) for other in older):
            return
        if self._next_write > now + (_WRITES_AT_ONCE - 1) * _WRITE_EVERY_S or (mask := public()) is None:
            return
        self._next_write = max(self._next_write, now) + _WRITE_EVERY_S
        stored = _Stored(setup, zones, (view.without(_private_squares(mask)), *older)[:_MOST_LIGHTS])
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_whole(self._path, _encoded(stored))
        except OSError as error:
            self._fault = f"the view cannot be stored, so a restart will take any view for it: {error.strerror}"
        else:
            self._stored, self._is_superseded, self._fault = stored, False, ""


def _private_squares(public: Pixels) -> Squares:
    """With their neighbours, into which a zone is blurred."""
    touched = resized((public == 0).astype(np.float32), GRID) > 0
    return np.asarray(cv2.dilate(touched.astype(np.uint8), np.ones((3, 3), np.uint8)), bool)


def _is_same_light(view: KnownView, stored: KnownView) -> bool:
    darker, brighter = sorted((view.brightness, stored.brightness))
    is_dark = brighter < NIGHT_BRIGHTNESS  # then the layout may be no more than noise
    return is_dark or (brighter < 1.5 * darker and likeness(view.layout, stored.filled_from(view).layout) > 0.7)


def _encoded(stored: _Stored) -> bytes:
    views, file = [asdict(view) for view in stored.views], io.BytesIO()
    arrays = {name: np.array([view[name] for view in views], np.float16) for name in views[0]}
    arrays |= {"version": np.array(_VERSION), "setup": np.array(stored.setup), "zones": np.array([*stored.zones], str)}
    np.savez(file, **arrays)  # type: ignore[arg-type]
    return file.getvalue()


def _decoded(content: bytes) -> _Stored:
    blank = asdict(KnownView.of(FrameSummary.at(Frame(np.zeros((MIN_SIDE, MIN_SIDE), np.uint8), 0))))
    with np.load(io.BytesIO(content)) as file:
        if file["version"] != _VERSION:
            raise ValueError(f"it has version {file['version']}, and this farwatch reads {_VERSION}")
        arrays = [file[name].astype(np.float32).reshape(-1, *np.shape(like)) for name, like in blank.items()]
        views = tuple(KnownView(*figures) for figures in zip(*arrays, strict=True))
        return _Stored(Setup(*file["setup"].tolist()), frozenset(file["zones"].tolist()), views)
