"""Holding the picture still while the mast shakes."""

from collections.abc import Callable, Mapping

import cv2
import numpy as np

from farwatch.edge.detector.far.shake_meter import ShakeMeter, Shift
from farwatch.edge.detector.picture import Picture
from farwatch.edge.detector.workers import Job, Workers
from farwatch.kernels import rows
from farwatch.kernels.planes import I32, U8

_EDGE_FRAMES = 32  # how often a still camera's edges are copied
_SEAM_PX, _SEAM_REACH_PX = 4, 16
_DARK = 8  # is added to grey levels, so that the noise of a black seam is not a large ratio


def overlap(shape: tuple[int, ...], shift: Shift) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Where the part that both have lies in the steady picture, and in the shifted one."""
    steady, shifted = (
        tuple(slice(max(sign * step, 0), size + min(sign * step, 0)) for size, step in zip(shape, shift, strict=True))
        for sign in (-1, 1)
    )
    return steady, shifted


class SteadyPlane:
    """Moves pictures back by their shift. The strip that has left the view keeps what it showed, in the new light."""

    def __init__(self, shape: tuple[int, int], reach: Shift, workers: Workers) -> None:
        self._plane, self._workers, self._still_frames = np.empty(shape, np.uint8), workers, 0
        down, right = (pixels + _SEAM_PX for pixels in reach)
        places = np.s_[:down], np.s_[-down:], np.s_[:, :right], np.s_[:, -right:]
        self._edges = [(place, np.empty_like(self._plane[place])) for place in places]

    def __call__(self, picture: Picture, shift: Shift) -> Picture:
        if shift == (0, 0):  # a camera that never shakes never touches the plane, which then takes no memory
            for place, edge in self._edges if self._still_frames % _EDGE_FRAMES == 0 else ():
                np.copyto(edge, picture.whole()[place])
            self._still_frames += 1
            return picture
        for place, edge in self._edges if self._still_frames else ():
            self._plane[place] = edge
        self._still_frames = 0
        steady, shifted = overlap(self._plane.shape, shift)
        sides = (self._plane.T, shift[1], steady[0]), (self._plane, shift[0], steady[1])
        seams = [_Seam(plane, step, columns) for plane, step, columns in sides if step]
        corner, target = (part.start for part in shifted), self._plane[steady]
        self._workers.over_rows(target.shape, rows.read, *picture.as_it_lies(), *corner, target)
        for seam in seams:
            seam.relight()
        return Picture(self._plane)


class _Seam:
    """Between the rows that `step` takes out of view and the rest, whose `columns` are about to be replaced."""

    def __init__(self, plane: U8, step: int, columns: slice) -> None:
        plane = plane[::-1] if step > 0 else plane
        self._hidden, self._beside = plane[: abs(step)], plane[abs(step) : abs(step) + _SEAM_PX, columns]
        self._nearest = np.arange(-columns.start, plane.shape[1] - columns.start)
        self._light_before = self._light()

    def relight(self) -> None:
        """Scale the hidden rows as the light beside them has changed, or the seam would be surprising."""
        before = self._light_before
        scaled = (np.add(self._hidden, _DARK, dtype=np.int32) * self._light() + before // 2) // before - _DARK
        self._hidden[:] = np.minimum(np.maximum(scaled, 0), 255)

    def _light(self) -> I32:
        """The sum of a window that slides along the seam."""
        sums, window = self._beside.sum(0, np.int32, keepdims=True, initial=_SEAM_PX * _DARK), 2 * _SEAM_REACH_PX + 1
        light = cv2.boxFilter(sums, -1, (window, 1), normalize=False, borderType=cv2.BORDER_CONSTANT)
        return np.asarray(light.take(self._nearest, mode="clip"), np.int32)


class Stabiliser:
    """Steadies luma, and any chroma planes of half its size."""

    def __init__(self, shapes: Mapping[str, tuple[int, int]], workers: Workers) -> None:
        self.meter, self._workers = ShakeMeter(shapes["luma"]), workers
        self._planes = {name: SteadyPlane(shape, self.meter.reach, workers) for name, shape in shapes.items()}

    def feed(self, front: Callable[[Mapping[str, Picture]], None], pictures: Mapping[str, Picture]) -> None:
        """Give `front` the steady pictures. It must learn nothing, because it may first be given a wrong guess."""
        steady: dict[str, Picture] = {}
        if self.meter.settled:  # a camera that has been still will most likely stay so, and the front need not wait
            # The front goes first, to this thread. A helper could not share its strips with one that waits for it.
            self._workers.run([Job(front), Job(self._steady, [steady])], pictures)
            if self.meter.settled:
                return
        else:
            self._steady(pictures, steady)
        front(steady)

    def _steady(self, pictures: Mapping[str, Picture], steady: dict[str, Picture]) -> None:
        down, right = self.meter.update(pictures["luma"])
        for name, picture in pictures.items():
            shift = (down, right) if name == "luma" else (int(down / 2), int(right / 2))
            steady[name] = self._planes[name](picture, shift)
