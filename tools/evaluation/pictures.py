"""Pictures for scoring: frames, and image files."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame, Pixels
from farwatch.tools.synthetic.sprites import Sprite


@dataclass(frozen=True, eq=False)
class SharedPicture:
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


def load_sprites(folder: Path) -> list[Sprite]:
    """Read every PNG file in a folder, in order of name. Transparency gives the outline."""
    paths = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() == ".png")
    if not paths:
        raise InputError(f"{folder}: found no sprites (PNG files)")
    return [_load_sprite(path) for path in paths]


def _load_sprite(path: Path) -> Sprite:
    image = read_image(path, cv2.IMREAD_UNCHANGED)
    if image.ndim != 3 or image.shape[2] != 4 or not image[..., 3].any():
        raise InputError(f"{path}: a sprite needs an alpha channel that marks its outline")
    x, y, width, height = cv2.boundingRect((image[..., 3] > 0).astype(np.uint8))
    scale = np.array([255, 255, 255, 1]) / (256**image.itemsize - 1)
    return np.asarray(image[y : y + height, x : x + width] * scale, np.float32)
