"""The twelve feature pyramids and their centre-surround maps."""

import numpy as np

from farwatch.tools.reference.filters import L5, L9, Image, blur, reduce, repeat

Pyramid = dict[int, Image]

SCALES = ((2, 5), (2, 6), (3, 6), (3, 7), (4, 7), (4, 8))
DIRECTIONS = {"right": (1, 0), "up": (0, -1), "left": (-1, 0), "down": (0, 1)}


def reduce_to(level: int, image: Image, taps: Image) -> Image:
    """Odd samples are kept on the way to level 4, so that its cells are centred on their 16×16 pixels."""
    return reduce(image, taps, phase=int(level == 4))


def pyramid(image: Image, taps: Image = L5) -> Pyramid:
    """Levels 2 to 8."""
    levels = [image]
    for level in range(1, 9):
        levels.append(reduce_to(level, levels[-1], taps))
    return dict(enumerate(levels[2:], start=2))


def fade(image: Image, n: int) -> Image:
    n, faded = min(n, min(image.shape) // 2), image.copy()
    for k in range(n):
        faded[[k, -1 - k], :] *= (k + 1) / (n + 1)
        faded[:, [k, -1 - k]] *= (k + 1) / (n + 1)
    return faded


def opponents(bgr: Image) -> tuple[Image, Image]:
    total = bgr.sum(axis=2)
    b, g, r = np.moveaxis(bgr, 2, 0) * np.where(total < 76.5, 0, 255 / np.maximum(total, 1))
    red, green, blue, yellow = np.clip(
        [r - (g + b) / 2, g - (r + b) / 2, b - (r + g) / 2, r + g - 2 * b - 2 * abs(r - g)], 0, 255
    )
    return red - green, blue - yellow


def orientation(level: Image, degrees: float) -> Image:
    """Gabor energy, by demodulating the band-pass of a level."""
    band, (y, x), theta = level - blur(level, L9), np.indices(level.shape), np.radians(degrees)
    phase = 2.6 * (-x * np.sin(theta) + y * np.cos(theta))
    return fade(20 * np.hypot(blur(band * np.cos(phase), L9), blur(band * np.sin(phase), L9)), 5)


def motion(now: Image, before: Image, dx: int, dy: int) -> Image:
    """A Reichardt detector for a shift of one pixel."""
    height, width = now.shape
    now_behind, before_behind = (np.pad(i, 1)[1 - dy :, 1 - dx :][:height, :width] for i in (now, before))
    evidence = now * before_behind - before * now_behind
    return np.sqrt(np.where(evidence >= 3, evidence, 0))


def contrast(centre: Image, surround: Image, levels_apart: int, rectify: bool) -> Image:
    difference = centre - repeat(surround, 2**levels_apart, centre.shape)
    return np.maximum(difference, 0) if rectify else abs(difference)


def centre_surround_maps(levels: Pyramid, rectify: bool) -> list[Image]:
    """Six maps at level 4. The fade has the depth that it has in a chip 270 pixels high."""
    maps = []
    for centre, surround in SCALES:
        image = fade(contrast(levels[centre], levels[surround], surround - centre, rectify), (270 >> centre) // 20)
        for level in range(centre + 1, 5):
            image = reduce_to(level, image, L9)
        maps.append(image)
    return maps
