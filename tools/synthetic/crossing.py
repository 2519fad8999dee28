"""A plain target of known size and contrast, to composite into any footage."""

from collections.abc import Callable
from dataclasses import dataclass, field

from farwatch.edge.frame import Box, Pixels
from farwatch.tools.synthetic.outlines import Outline, oval
from farwatch.tools.synthetic.sprites import covered, paste, plain_sprite

_MARGIN_PX = 8


@dataclass(eq=False)
class Crossing:
    """A target that moves in a straight line. Places are of its centre, as x + yj."""

    size_px: int
    contrast: float
    """Grey levels from the mean of what lies behind it: darker if it starts on light ground, and else lighter."""
    start: complex
    stop: complex
    start_s: float
    stop_s: float
    outline: Callable[[int, float], Outline] = oval
    _sign: int = field(default=0, init=False)

    def box(self, time: float) -> Box | None:
        if not self.start_s <= time <= self.stop_s:
            return None
        height, width = self.outline(self.size_px, time).shape
        corner = self._centre(time) - complex(width, height) / 2
        return Box(round(corner.real), round(corner.imag), width, height)

    def is_in(self, box: Box, time: float) -> bool:
        """Whether an event's box is on this target. One that merely engulfs it is not."""
        own = self.box(time)
        return own is not None and own.gap_to(box) <= _MARGIN_PX and box.size <= 4 * (self.size_px + 2 * _MARGIN_PX)

    def paint(self, picture: Pixels, time: float, levels: int = 255) -> None:
        """Blend it, in place, into a grey or BGR picture that has so many `levels` from black to white."""
        if not self.start_s <= time <= self.stop_s:
            return
        outline, centre = self.outline(self.size_px, time), self._centre(time)
        behind, _ = covered(picture, outline.shape, centre)
        if behind.size:
            self._sign = self._sign or (-1 if behind.mean() > 110 else 1)
            shade = behind.mean(axis=(0, 1)) + self._sign * self.contrast * levels / 255
            paste(picture, plain_sprite(outline, shade), centre)

    def _centre(self, time: float) -> complex:
        return self.start + (self.stop - self.start) * (time - self.start_s) / (self.stop_s - self.start_s)
