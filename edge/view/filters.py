"""What the sight check and the privacy mask both compare pictures by."""

import cv2
import numpy as np
from numpy.typing import NDArray


def band_pass(picture: cv2.typing.MatLike, fine: float, coarse: float) -> NDArray[np.float32]:
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), fine) - cv2.GaussianBlur(picture, (0, 0), coarse), np.float32)


def correlation(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))
