"""Pictures for scoring: frames, and image files."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame, Pixels


@dataclass(frozen=True, eq=False)
class Picture:
    """A frame as grey and as BGR, each converted at most once however many methods ask. Do not write to them."""

    frame: Frame

    @cached_property
    def grey(self) -> Pixels:
        return self.frame.grey()

    @cached_property
    def bgr(self) -> Pixels:
        return self.frame.bgr()


def read_image(path: Path, flags: int) -> cv2.typing.MatLike:
    """`cv2.imread` crashes on a name that is not UTF-8."""
    if not (content := np.fromfile(path, np.uint8)).size or (image := cv2.imdecode(content, flags)) is None:
        raise InputError(f"{path}: cannot be read as a picture")
    return image
