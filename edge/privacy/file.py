"""`privacy.json`: what a device remembers of its privacy zones from one run to the next."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from farwatch.edge.config.privacy import Framing, PrivacyRules, PrivateZone
from farwatch.edge.errors import FarwatchError
from farwatch.edge.frame import Frame
from farwatch.edge.privacy.mask import MaskedFrame, Outline
from farwatch.edge.privacy.privacy import Privacy
from farwatch.edge.privacy.zones import TiedZone, TiedZones
from farwatch.edge.system.files import write_whole
from farwatch.edge.view.alignment import Alignment, State
from farwatch.edge.view.landmarks import PATCH_REACH_PX, Keyframe, placed
from farwatch.edge.view.sketch import FLAT

_VIEW_SAVED_EVERY_S = 3600.0
_BLUR_REACH_PX = 6  # a relief's pixel depends on those this far away

_Row = tuple[float, float, float]
_Matrix = tuple[_Row, _Row, _Row]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class _Keyframe(_Record):
    relief: bytes
    """A JPEG, which is flat where the privacy zones are."""
    landmarks: list[tuple[int, int]]
    placement: _Matrix


class _Alignment(_Record):
    keyframes: list[_Keyframe]
    placement: _Matrix
    undrifted: _Matrix
    state: State


@dataclass(slots=True)
class Cleared:
    """The keys of the zones that pictures from before them have been cleared of."""

    waiting: frozenset[str] = frozenset()
    """In the outbox, or retained by the broker."""
    stored: frozenset[str] = frozenset()


class _Contents(_Record):
    format: Literal[1] = 1
    zones: list[tuple[PrivateZone, _Matrix | None]]
    framing: Framing
    alignment: _Alignment | None
    cleared: Cleared

    def tied(self) -> TiedZones:
        zones = tuple(TiedZone(zone, None if tie is None else np.array(tie)) for zone, tie in self.zones)
        if (stored := self.alignment) is None:
            return TiedZones(zones, self.framing)
        keyframes, undrifted = tuple(map(_loaded, stored.keyframes)), np.array(stored.undrifted)
        alignment = Alignment(keyframes, np.array(stored.placement), stored.state, undrifted=undrifted)
        return TiedZones(zones, self.framing, alignment)


class PrivacyFile:
    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "privacy.json"
        self._saved: tuple[TiedZones, Cleared] | None = None
        self._saved_at = 0.0

    def recall(self, rules: PrivacyRules) -> tuple[Privacy, Cleared]:
        """Raises `FarwatchError` if the file may not be read. Damage withholds pictures, as a lost view does."""
        try:
            contents = _Contents.model_validate_json(self._path.read_bytes())
            return Privacy(rules, contents.tied()), contents.cleared
        except (FileNotFoundError, NotADirectoryError):  # no zone is new, as far as anything here can tell
            privacy = Privacy(rules)
            return privacy, Cleared(privacy.accepted_keys, privacy.accepted_keys)
        except PermissionError as error:
            raise FarwatchError(f"cannot read {self._path}, which holds the privacy zones: {error.strerror}") from None
        except (OSError, ValidationError, cv2.error):
            zones = tuple(TiedZone(zone, np.eye(3)) for zone in rules.zones)
            return Privacy(rules, TiedZones(zones, rules.framing, Alignment((), np.eye(3), "lost"))), Cleared()

    def is_stale(self, tied: TiedZones, cleared: Cleared, *, closing: bool = False) -> bool:
        """Whatever could uncover a zone after a restart is due at once. The rest waits, to spare the card."""
        if self._saved is None or (_essentials(tied), cleared) != (_essentials(self._saved[0]), self._saved[1]):
            return True
        old, new = self._saved[0].alignment, tied.alignment
        if old is None or new is None:
            return False
        if old.is_unchecked and not new.is_unchecked:
            return True
        has_changed = old.state != new.state or _reliefs(old) != _reliefs(new) or old.undrifted is not new.undrifted
        return has_changed and (closing or time.monotonic() > self._saved_at + _VIEW_SAVED_EVERY_S)

    def save(self, tied: TiedZones, cleared: Cleared) -> None:
        cleared, alignment = replace(cleared), None
        if tied.alignment:
            keyframes = [_stored(keyframe, tied) for keyframe in tied.alignment.keyframes]
            alignment = _Alignment(
                keyframes=keyframes,
                placement=tied.alignment.placement.tolist(),
                undrifted=tied.alignment.undrifted.tolist(),
                state=tied.alignment.state,
            )
        zones = [(zone, None if tie is None else tie.tolist()) for zone, tie in tied.zones]
        contents = _Contents(zones=zones, framing=tied.framing, alignment=alignment, cleared=cleared)
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(self._path, contents.model_dump_json().encode())
        self._saved, self._saved_at = (tied, cleared), time.monotonic()


def _essentials(tied: TiedZones) -> object:
    return tied.framing, [(zone, tie is None) for zone, tie in tied.zones]


def _reliefs(alignment: Alignment) -> set[int]:
    return {id(keyframe.relief) for keyframe in alignment.keyframes}


def _stored(keyframe: Keyframe, tied: TiedZones) -> _Keyframe:
    corners = (placed(one.corners, keyframe.placement @ one.tie) for one in tied.zones if one.tie is not None)
    outlines = [Outline(one, _BLUR_REACH_PX) for one in corners]
    masked = MaskedFrame(Frame(keyframe.relief, 0), lambda: outlines)
    public = masked.public(masked.whole)
    whole_patch = cv2.erode(public, np.ones((2 * PATCH_REACH_PX + 1,) * 2, np.uint8))
    return _Keyframe(
        relief=cv2.imencode(".jpg", np.where(public, keyframe.relief, np.uint8(FLAT)))[1].tobytes(),
        landmarks=[(x, y) for x, y in keyframe.landmarks.astype(int).tolist() if whole_patch[y, x]],
        placement=keyframe.placement.tolist(),
    )


def _loaded(keyframe: _Keyframe) -> Keyframe:
    relief = cv2.imdecode(np.frombuffer(keyframe.relief, np.uint8), cv2.IMREAD_GRAYSCALE)
    return Keyframe(
        np.asarray(relief, np.uint8),
        np.reshape(keyframe.landmarks, (-1, 2)).astype(float),
        np.array(keyframe.placement),
    )
