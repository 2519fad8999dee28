"""`privacy.json`: the privacy zones, and the scene that they and all other zones are tied to, between runs.

0.2.0 reads it after a rollback, so fields may be added to this format but none may change.
"""

import contextlib
import json
import math
import threading
import time
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from farwatch.edge.config.privacy import Framing, PrivacyRules, PrivateZone
from farwatch.edge.errors import FarwatchError
from farwatch.edge.frame import Frame, Pixels
from farwatch.edge.privacy.mask import MaskedFrame, Outline
from farwatch.edge.privacy.privacy import Privacy
from farwatch.edge.privacy.zones import TiedZone, TiedZones
from farwatch.edge.system.files import write_whole
from farwatch.edge.view.keyframe import PATCH_REACH_PX, Keyframe
from farwatch.edge.view.pose import Grounds, Pose
from farwatch.edge.view.reduced import FLAT, SHAPE_PX, Placement, UsualShapes, placed

FILE_NAME = "privacy.json"

_SCENE_SAVED_EVERY_S, _RETRY_S = 3600.0, 30.0
_BLUR_REACH_PX = 6  # a pixel of an edge map, or of the broad shapes, depends on those this far away
_SHAPE_LEVELS = 32  # grey levels to a unit of the broad shapes

_Row = tuple[float, float, float]
_Matrix = tuple[_Row, _Row, _Row]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64", allow_inf_nan=False)


class _StoredPicture(_Record):
    relief: bytes
    """An edge map or the broad shapes, as a JPEG that is flat where the privacy zones are."""
    placement: _Matrix
    landmarks: list[tuple[int, int]] = Field(default_factory=list)
    doubt_px: float = 0

    @classmethod
    def of_keyframe(cls, keyframe: Keyframe, tied: TiedZones) -> "_StoredPicture":
        public = _public(keyframe.edge_map, keyframe.placement, tied, keyframe.doubt_px)
        whole_patch = cv2.erode(public, np.ones((2 * PATCH_REACH_PX + 1,) * 2, np.uint8))
        return cls(
            relief=_blanked_jpeg(keyframe.edge_map, public),
            placement=keyframe.placement.tolist(),
            landmarks=[(x, y) for x, y in keyframe.landmarks.astype(int).tolist() if whole_patch[y, x]],
            doubt_px=keyframe.doubt_px,
        )

    @classmethod
    def of_shapes(cls, usual: UsualShapes, tied: TiedZones) -> "_StoredPicture":
        picture = (usual.shapes * _SHAPE_LEVELS + FLAT).round().clip(0, 255).astype(np.uint8)
        enlarged = picture.repeat(SHAPE_PX, axis=0).repeat(SHAPE_PX, axis=1)
        public = _public(enlarged, usual.placement, tied, tied.pose.doubt_px + SHAPE_PX)[::SHAPE_PX, ::SHAPE_PX]
        return cls(relief=_blanked_jpeg(picture, public), placement=usual.placement.tolist())

    def keyframe(self) -> Keyframe:
        landmarks = np.reshape(self.landmarks, (-1, 2)).astype(float)
        return Keyframe(self._picture(), landmarks, np.array(self.placement), self.doubt_px)

    def shapes(self) -> UsualShapes:
        shapes = (self._picture().astype(np.float32) - FLAT) / _SHAPE_LEVELS
        return UsualShapes(np.asarray(shapes, np.float32), np.array(self.placement))

    def _picture(self) -> Pixels:
        picture = cv2.imdecode(np.frombuffer(self.relief, np.uint8), cv2.IMREAD_GRAYSCALE)
        if picture is None:
            raise ValueError("a picture is damaged")
        return np.asarray(picture, np.uint8)


class _StoredPose(_Record):
    keyframes: list[_StoredPicture]
    placement: _Matrix
    undrifted: _Matrix
    state: Grounds
    doubt_px: float = 0
    jolts: _Matrix = ((1, 0, 0), (0, 1, 0), (0, 0, 1))
    rest: _Matrix | None = None
    shapes: _StoredPicture | None = None
    ties: dict[str, _Matrix] = Field(default_factory=dict)

    @classmethod
    def of(cls, tied: TiedZones) -> "_StoredPose":
        pose = tied.pose
        return cls(
            keyframes=[_StoredPicture.of_keyframe(keyframe, tied) for keyframe in pose.keyframes],
            placement=pose.placement.tolist(),
            undrifted=pose.undrifted.tolist(),
            state=pose.grounds,
            doubt_px=pose.doubt_px,
            jolts=pose.jolts.tolist(),
            rest=pose.rest.tolist(),
            shapes=_StoredPicture.of_shapes(pose.shapes, tied) if pose.shapes else None,
            ties={key: tie.tolist() for key, tie in pose.ties.items()},
        )

    def pose(self) -> Pose:
        return Pose(
            keyframes=tuple(stored.keyframe() for stored in self.keyframes),
            grounds=self.state,
            placement=np.array(self.placement),
            doubt_px=self.doubt_px,
            undrifted=np.array(self.undrifted),
            jolts=np.array(self.jolts),
            rest=np.array(self.rest or self.undrifted),
            shapes=self.shapes.shapes() if self.shapes else None,
            ties={key: np.array(tie) for key, tie in self.ties.items()},
        )


class _Cleared(_Record):
    stored: frozenset[str] = frozenset()


class _Contents(_Record):
    format: Literal[1] = 1
    zones: list[tuple[PrivateZone, _Matrix | None]]
    framing: Framing
    alignment: _StoredPose | None
    cleared: _Cleared

    def tied(self) -> TiedZones:
        zones = tuple(TiedZone(zone, None if tie is None else np.array(tie)) for zone, tie in self.zones)
        return TiedZones(zones, self.framing, self.alignment.pose() if self.alignment else Pose())


class PrivacyFile:
    def __init__(self, state_dir: Path) -> None:
        self.cleared = frozenset[str]()
        """The keys of the zones that the stored pictures from before them have been cleared of."""
        self.problem: str | None = None
        self._path, self._lock = state_dir / FILE_NAME, threading.Lock()
        self._saved: tuple[TiedZones, frozenset[str]] | None = None
        self._saved_at = self._failed_at = -math.inf

    def recall(self, rules: PrivacyRules) -> Privacy:
        """Raises `FarwatchError` if the file may not be read. Damage withholds pictures, as a lost view does."""
        try:
            contents = _Contents.model_validate_json(self._path.read_bytes())
            privacy, self.cleared = Privacy(rules, contents.tied()), contents.cleared.stored
        except (FileNotFoundError, NotADirectoryError):  # no zone is new, as far as anything here can tell
            privacy = Privacy(rules)
            self.cleared = privacy.tied.accepted().keys
        except PermissionError as error:
            raise FarwatchError(f"cannot read {self._path}, which holds the privacy zones: {error.strerror}") from None
        except (OSError, ValueError, cv2.error):
            zones = tuple(TiedZone(zone, np.eye(3)) for zone in rules.zones)
            privacy = Privacy(rules, TiedZones(zones, rules.framing, Pose(grounds="lost" if zones else "new")))
        return privacy

    def save_if_due(self, tied: TiedZones, *, closing: bool = False) -> bool:
        """Return whether it was. This waits for the card."""
        with self._lock:
            cleared, now = self.cleared, time.monotonic()
            may_wait = not closing and now < self._saved_at + _SCENE_SAVED_EVERY_S
            if not self._is_stale(tied, may_wait=may_wait) or (now < self._failed_at + _RETRY_S and not closing):
                return False
            contents = _Contents(
                zones=[(zone, None if tie is None else tie.tolist()) for zone, tie in tied.zones],
                framing=tied.framing,
                alignment=_StoredPose.of(tied) if _has_ties(tied) else None,
                cleared=_Cleared(stored=cleared),
            )
            try:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_whole(self._path, contents.model_dump_json().encode())
            except OSError as error:
                self._failed_at = now
                if tied.zones:
                    self.problem = f"the place of the privacy zones cannot be stored: {error.strerror}"
            else:
                self._saved, self._saved_at, self.problem = (tied, cleared), now, None
            return True

    def _is_stale(self, tied: TiedZones, *, may_wait: bool) -> bool:
        """Whatever could uncover a zone after a restart is due at once. The rest waits, to spare the card."""
        if self._saved is None or (_essentials(tied), self.cleared) != (_essentials(self._saved[0]), self._saved[1]):
            return True
        old, new = self._saved[0].pose, tied.pose
        if not _has_ties(tied):
            return False
        if old.grounds not in ("found", "lost") and new.grounds in ("found", "lost") and (tied.zones or not old.shapes):
            return True
        has_changed = old.grounds != new.grounds or _edge_maps(old) != _edge_maps(new) or old.rest is not new.rest
        return not may_wait and (has_changed or new.grounds == "obscured")


def restored(backup: bytes, current: bytes | None) -> bytes:
    """The file to go back to after a failed upgrade: the backup, with any zone that has been added since."""
    with contextlib.suppress(ValidationError):
        known = {zone.key for zone, _ in _Contents.model_validate_json(backup).zones}
        added = [zone for zone, _ in _Contents.model_validate_json(current or b"").zones if zone.key not in known]
        if added:
            contents = json.loads(backup)  # with every field that its version wrote
            contents["zones"] += [(zone, None) for zone in added]
            return json.dumps(contents).encode()
    return backup


def _has_ties(tied: TiedZones) -> bool:
    return bool(tied.pose.ties) or any(tie is not None for _, tie in tied.zones)


def _essentials(tied: TiedZones) -> object:
    zones = [(zone, tie is None) for zone, tie in tied.zones]
    return tied.framing, zones, set(tied.pose.ties), _has_ties(tied) and bool(tied.pose.keyframes)


def _edge_maps(pose: Pose) -> set[int]:
    return {id(keyframe.edge_map) for keyframe in pose.keyframes}


def _public(picture: Pixels, placement: Placement, tied: TiedZones, doubt_px: float) -> Pixels:
    """In a view of cloud, the placement has drifted, and the zones lie where the camera rests."""
    outlines = [
        Outline(placed(one.corners, where @ one.tie), _BLUR_REACH_PX + doubt_px)
        for one in tied.zones
        for where in (placement, tied.pose.aim)
        if one.tie is not None
    ]
    masked = MaskedFrame(Frame(picture, 0), lambda: outlines)
    return masked.public(masked.whole)


def _blanked_jpeg(picture: Pixels, public: Pixels) -> bytes:
    return cv2.imencode(".jpg", np.where(public, picture, np.uint8(FLAT)), (cv2.IMWRITE_JPEG_QUALITY, 80))[1].tobytes()
