"""A short name for a stream of integer scores, to compare machines by."""

import hashlib

from farwatch.kernels.planes import Plane


class Digest:
    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def update(self, cells: Plane) -> None:
        self._hash.update(cells.astype("<i4").tobytes())

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]
