"""Nuisances that are small, sharp or slow enough to pass for a target, each in a wide range of forms."""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Pixels
from farwatch.tools.synthetic.ground import log_uniform, smooth_field
from farwatch.tools.synthetic.nuisances import Effect, Episode

Veil = NDArray[np.uint8]
"""Opacity, from 0 to 255."""

_FRACTION_BITS = 4  # OpenCV draws from fixed-point coordinates


def drifting_snow(episode: Episode) -> Effect:
    """Flakes, ash or seeds that float on a gusting wind, the near ones larger and faster."""
    random = episode.random
    count = max(8, round(episode.width * episode.height * log_uniform(random, 1e-4, 1.5e-3)))
    places, nearness, phases = episode.scattered(count), random.uniform(0.3, 1.7, count), random.uniform(0, 7, count)
    fall, flutter_px = log_uniform(random, 15, 150) * np.exp(1j * random.normal(1.57, 0.45)), random.uniform(0, 7)
    gust_px, gust_s, hertz = random.uniform(0, 70), random.uniform(1, 3), random.uniform(0.2, 0.8)
    size_px, blur, exposure_s = random.uniform(1, 4.5), random.uniform(0.5, 1.6), random.uniform(0, 0.05)
    shade, opacities = random.uniform(200, 255), random.uniform(random.uniform(0.3, 1), 1, count)
    onsets = random.uniform(0, random.choice([0.1, 2, 4]), count)

    def effect(picture: Pixels, time: float) -> Pixels:
        if not episode.is_on(time):
            return picture
        sway = gust_px * math.sin(time / gust_s) + flutter_px * np.sin(math.tau * hertz * time + phases)
        now = places + nearness * (fall * time + sway)
        laps, y = np.divmod(now.imag, episode.height)
        veil = np.zeros(picture.shape[:2], np.uint8)
        for flake in np.flatnonzero(onsets < time):
            top, near = complex((now[flake].real + 137 * laps[flake]) % episode.width, y[flake]), nearness[flake]
            _stroke(veil, [top, top + near * fall * exposure_s], 0.6 + size_px * near, opacities[flake])
        return _veiled(picture, veil, blur, shade)

    return effect


def lamp_insects(episode: Episode) -> Effect:
    """Moths and midges in an infrared lamp: glaring streaks and blurs that dart about, and are soon gone."""
    random = episode.random
    count = max(3, round(episode.seconds * log_uniform(random, 0.4, 6)))
    places, onsets = episode.scattered(count), random.uniform(0, episode.seconds, count)
    lives = random.uniform(0.15, random.choice([0.8, 2, 6]), count)
    velocities = log_uniform(random, 40, 400) * (random.standard_normal((count, 2)) @ [1, 1j])
    loops = random.uniform(8, 70, (count, 3)) * np.exp(1j * random.uniform(0, 7, (count, 3))) / [1, 2, 4]
    turns = random.uniform(2, 7, (count, 3)) * random.choice([-1, 1], (count, 3)) * [1, 2, 4]
    sizes, exposure_s = random.uniform(0.5, 1.5, count) * log_uniform(random, 2, 12), random.uniform(0.02, 0.1)
    blur, shade = random.uniform(0.15, 0.45) * sizes.mean() + 0.5, random.uniform(215, 255)

    def effect(picture: Pixels, time: float) -> Pixels:
        veil = np.zeros(picture.shape[:2], np.uint8)
        for insect in np.flatnonzero((onsets <= time) & (time < np.minimum(onsets + lives, episode.seconds))):
            ages = time - onsets[insect] + np.linspace(0, exposure_s, 5)
            flight = velocities[insect] * ages + np.exp(1j * np.outer(ages, turns[insect])) @ loops[insect]
            _stroke(veil, [*(places[insect] + flight)], sizes[insect], random.uniform(0.5, 1))
        return _veiled(picture, veil, blur, shade)

    return effect


def housing_drops(episode: Episode) -> Effect:
    """Drops land on the window and bend, blur and tint what is behind them. Some then run down it."""
    random = episode.random
    count = max(2, round(episode.seconds * log_uniform(random, 0.25, 3)))
    places, onsets = episode.scattered(count), random.uniform(0, episode.seconds, count)
    radii = random.uniform(0.6, 1.5, count) * log_uniform(random, 5, 26)
    runs = (random.random(count) < random.random()) * random.uniform(4, 70, count)
    waits, softness = random.uniform(0, 3, count), random.uniform(0.2, 0.8)
    bend, tint, glint = random.uniform(-2, 1.2), random.normal(8, 16), random.choice([0, 1]) * random.uniform(10, 50)

    def effect(picture: Pixels, time: float) -> Pixels:
        picture = picture.copy()
        for drop in np.flatnonzero(onsets <= time) if episode.is_on(time) else ():
            running_s, reach = max(time - onsets[drop] - waits[drop], 0), math.ceil(1.3 * radii[drop])
            centre = places[drop] + 1j * runs[drop] * (running_s + 0.2 * math.sin(4 * running_s))
            x, y = round(centre.real), round(centre.imag)
            top, left = max(y - reach, 0), max(x - reach, 0)
            if not (region := picture[top : y + reach, left : x + reach]).size:
                continue
            down, across = np.indices(region.shape[:2], np.float32) + np.array([[[top - y]], [[left - x]]], "f")
            inside = ((1 - np.hypot(across, down / 1.2) / radii[drop]) / softness).clip(0, 1).astype(np.float32)
            pull = 1 + (bend - 1) * inside
            seen = cv2.remap(picture, x + across * pull, y + down * pull, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
            seen = np.atleast_3d(cv2.blur(seen, (reach // 3 + 1,) * 2)) + (tint + glint * down / reach)[..., None]
            region = np.atleast_3d(region)
            region[:] = (region + inside[..., None] * (seen - region)).clip(0, 255)
        return picture

    return effect


def broken_cloud(episode: Episode) -> Effect:
    """Cloud with crisp edges drifts by, and slowly changes its shape. It is there from the first frame on."""
    random, shape = episode.random, (episode.height, episode.width)
    grain_px, roughness = log_uniform(random, 30, 120), random.uniform(0.45, 0.7)
    first, second = (
        sum(roughness**octave * smooth_field(shape, max(grain_px / 2**octave, 2), random) for octave in range(5))
        for _ in range(2)
    )
    velocity = log_uniform(random, 1.5, 25) * np.exp(1j * random.normal(random.choice([0, math.pi]), 0.3))
    cover, crispness, churn = random.uniform(0, 1.1), log_uniform(random, 0.8, 6), random.choice([0, 0.02, 0.06])
    sky, cloud = random.uniform(70, 170), random.uniform(200, 250)
    sky, cloud = (sky, cloud) if random.random() < 0.8 else (cloud, sky + 30)
    ground_seen, shading = random.choice([0, 0, 0.15, 1]), random.uniform(0, 30)

    def effect(picture: Pixels, time: float) -> Pixels:
        move = np.array([[1, 0, (velocity * time).real], [0, 1, (velocity * time).imag]])
        density = np.asarray(math.cos(churn * time) * first + math.sin(churn * time) * second - cover, np.float32)
        density = np.asarray(cv2.warpAffine(density, move, shape[::-1], borderMode=cv2.BORDER_REFLECT), np.float32)
        behind = cv2.convertScaleAbs(picture, alpha=ground_seen, beta=(1 - ground_seen) * sky)
        clouded = _veiled(
            np.asarray(behind), cv2.convertScaleAbs((crispness * density).clip(0, 1), alpha=255), 0, cloud
        )
        return _veiled(clouded, cv2.convertScaleAbs((density - 0.5).clip(0, 2), alpha=shading), 0, 0)

    return effect


def surf(episode: Episode) -> Effect:
    """Crests, foam and glints that form, roll on and dissolve, in a band of the view. They are always there."""
    random, shape = episode.random, (episode.height, episode.width)
    grain_px, stretch = log_uniform(random, 12, 130), log_uniform(random, 1, 7)
    fields = [
        sum(
            0.45**octave * smooth_field(shape, max(grain_px / 2**octave, 3), random, stretch=stretch)
            for octave in range(4)
        )
        for _ in range(3)
    ]
    band = episode.spot(episode.scattered(1)[0], complex(2000, log_uniform(random, 25, 250)))
    velocity, tilt = log_uniform(random, 2, 40) * np.exp(1j * random.uniform(0, 7)), random.normal(0, 0.15)
    churn, level, crispness = log_uniform(random, 0.15, 2.5), random.uniform(0.2, 1.2), log_uniform(random, 0.5, 3)
    shade, opacity = random.choice([20, 240, 240]), random.uniform(80, 255)

    def effect(picture: Pixels, time: float) -> Pixels:
        height = sum(
            math.cos(churn * time * rate + rate) * field for rate, field in zip((1, 1.6, 0.7), fields, strict=True)
        )
        move = np.array([[1, 0, (velocity * time).real], [tilt, 1, (velocity * time).imag]])
        height = cv2.warpAffine(np.asarray(height, np.float32), move, shape[::-1], borderMode=cv2.BORDER_REFLECT)
        return _veiled(
            picture, cv2.convertScaleAbs((crispness * (height * band - level)).clip(0, 1), alpha=opacity), 0, shade
        )

    return effect


def plants(episode: Episode) -> Effect:
    """Stems with leaves or heads reach in from an edge, and swing in gusts. They are always there."""
    random, count = episode.random, int(episode.random.integers(2, 14))
    side = random.choice([1j, 1j, -1j, 1, -1])
    roots = episode.scattered(count) + side * random.uniform(20, 120, count)
    stems = -side * random.uniform(50, 170, count) * np.exp(1j * random.normal(0, 0.35, count))
    leaves = log_uniform(random, 3, 16) * (random.standard_normal((count, 3, 2)) @ [1, 1j])
    hertz, phases = log_uniform(random, 0.1, 1.5) * random.uniform(0.7, 1.4, count), random.uniform(0, 7, count)
    swing, gust_s, leaf_px = log_uniform(random, 0.03, 0.4), random.uniform(0.7, 4), random.uniform(2, 11)
    stem_opacity, blur, shade = random.uniform(0.2, 1), random.uniform(0.4, 2), random.uniform(10, 235)

    def effect(picture: Pixels, time: float) -> Pixels:
        gust, veil = max(math.sin(time / gust_s + phases[0]), 0.1), np.zeros(picture.shape[:2], np.uint8)
        turns = np.exp(1j * swing * gust * (1 + np.sin(math.tau * hertz * time + phases)))
        for root, stem, turn, own in zip(roots, stems, turns, leaves, strict=True):
            _stroke(veil, [root, root + stem / 2 * turn**0.5, root + stem * turn], 1.5, stem_opacity)
            for share, leaf in zip((1, 0.85, 0.6), own, strict=True):
                joint = root + share * stem * turn**share
                _stroke(veil, [joint, joint + leaf * turn**3], leaf_px, 1)
        return _veiled(picture, veil, blur, shade)

    return effect


def smoke(episode: Episode) -> Effect:
    """Puffs of smoke, steam or spray leave one place, spread and thin out."""
    random = episode.random
    source, shade = episode.scattered(1)[0], random.choice([40, 200, 245])
    wind = log_uniform(random, 8, 60) * np.exp(1j * random.normal(-1.57, 0.9))
    onsets = random.uniform(0, episode.seconds, max(4, round(episode.seconds * random.uniform(1, 6))))
    velocities = wind + 0.25 * abs(wind) * (random.standard_normal((onsets.size, 2)) @ [1, 1j])
    life_s, size_px, growth = random.uniform(1, 5), random.uniform(4, 14), random.uniform(3, 14)
    wisps = (0.6 + 0.25 * smooth_field((episode.height, episode.width), random.uniform(5, 14), random)).clip(0, 1)
    blur = random.uniform(2, 5)

    def effect(picture: Pixels, time: float) -> Pixels:
        veil = np.zeros(picture.shape[:2], np.uint8)
        for age, velocity in sorted(zip(time - onsets, velocities, strict=True), key=lambda puff: -puff[0]):
            if 0 <= age < life_s and episode.is_on(time):
                opacity = min(3 * age, 1) * (1 - age / life_s)
                _stroke(veil, [source + velocity * age] * 2, size_px + growth * age, opacity)
        drifted = np.roll(wisps, (round(wind.imag * time), round(wind.real * time)), (0, 1))
        return _veiled(picture, (cv2.GaussianBlur(veil, (0, 0), blur) * drifted).astype(np.uint8), 0, shade)

    return effect


def lamps(episode: Episode) -> Effect:
    """Lamps and lit windows that come on, go off or blink, with or without a glow."""
    random, lights = episode.random, []
    for place in episode.scattered(int(random.integers(1, 5))):
        veil, size_px = np.zeros((episode.height, episode.width), np.uint8), log_uniform(random, 3, 36)
        if random.random() < 0.55:
            _stroke(veil, [place, place], size_px, 1)
        else:
            x, y, aspect = round(place.real), round(place.imag), log_uniform(random, 0.7, 1.8)
            veil[y : y + round(size_px), x : x + round(size_px * aspect)] = 255
        glow = cv2.convertScaleAbs(cv2.GaussianBlur(veil, (0, 0), size_px / 2), alpha=random.choice([0, 0, 1, 2]))
        lit = cv2.max(cv2.GaussianBlur(veil, (0, 0), random.choice([0.3, 0.3, 0.8, 2])), glow)
        period_s = log_uniform(random, 0.4, 6) if random.random() < 0.5 else 2 * episode.seconds
        lights.append((lit, random.uniform(215, 255), period_s, random.uniform(0.15, 0.7), random.uniform(0, period_s)))

    def effect(picture: Pixels, time: float) -> Pixels:
        for lit, shade, period_s, duty, phase_s in lights:
            if (max(time, 0) + phase_s) / period_s % 1 < duty:
                picture = _veiled(picture, lit, 0, shade)
        return picture

    return effect


def dust(episode: Episode) -> Effect:
    """Motes close to the lamp float by as clear, blurred discs that swell into sight and fade."""
    random = episode.random
    count = max(2, round(episode.seconds * log_uniform(random, 0.25, 2)))
    places, onsets = episode.scattered(count), random.uniform(0, episode.seconds, count)
    radii, lives = random.uniform(0.7, 1.3, count) * log_uniform(random, 4, 20), random.uniform(1.5, 6, count)
    headings = random.uniform(0, 7) + random.normal(0, 0.7, count)
    velocities = log_uniform(random, 12, 90) * random.uniform(0.6, 1.4, count) * np.exp(1j * headings)
    sway_px, glow, rim_px = random.uniform(0, 6), log_uniform(random, 20, 90), random.uniform(0.5, 1.5)

    def effect(picture: Pixels, time: float) -> Pixels:
        light = np.zeros(picture.shape[:2], np.uint8)
        for mote in np.flatnonzero((onsets <= time) & (time < onsets + lives)):
            age = time - onsets[mote]
            place = places[mote] + velocities[mote] * age + sway_px * math.sin(3 * age + mote)
            _stroke(light, [place, place], 2 * radii[mote], glow / 255 * math.sin(math.pi * age / lives[mote]))
        blurred = cv2.GaussianBlur(light, (0, 0), rim_px)
        return np.asarray(cv2.add(picture, cv2.merge([blurred] * 3) if picture.ndim == 3 else blurred), np.uint8)

    return effect


def caption(episode: Episode) -> Effect:
    """A burned-in clock or counter of any size and style, anywhere. It is there from the first frame on."""
    random = episode.random
    scale, font = log_uniform(random, 0.35, 2.2), int(random.choice([0, 1, 2, 3, 4]))
    left, baseline = random.uniform(-200 * scale, episode.width - 260 * scale), random.uniform(12, episode.height)
    first_s, shows_hundredths = random.uniform(0, 86400), random.random() < 0.25
    shade, thickness = int(random.choice([255, 255, 230, 0])), max(round(scale * random.uniform(1, 2.5)), 1)
    has_outline, has_bar = random.random() < 0.45, random.random() < 0.3

    def effect(picture: Pixels, time: float) -> Pixels:
        minutes, seconds = divmod((first_s + time) % 86400, 60)
        text = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:05.2f}"[: 11 if shows_hundredths else 8]
        stamped, behind = picture.copy(), (255 - shade,) * 3
        if has_bar:
            bar = round(left), round(baseline - 26 * scale), round(330 * scale), round(33 * scale)
            cv2.rectangle(stamped, bar, behind, cv2.FILLED)
        for place, character in enumerate(f"Mon {text}"):
            corner = round(left + 21 * scale * place), round(baseline)
            if has_outline:
                cv2.putText(stamped, character, corner, font, scale, behind, thickness + 2)
            cv2.putText(stamped, character, corner, font, scale, (shade,) * 3, thickness, cv2.LINE_AA)
        return stamped

    return effect


LOOKALIKES: dict[str, Callable[[Episode], Effect]] = {
    lookalike.__name__.replace("_", "-"): lookalike
    for lookalike in (
        drifting_snow,
        lamp_insects,
        housing_drops,
        broken_cloud,
        surf,
        plants,
        smoke,
        lamps,
        dust,
        caption,
    )
}


def _stroke(veil: Veil, points: list[complex], thickness: float, opacity: float) -> None:
    fixed = np.array([(point.real, point.imag) for point in points]) * (1 << _FRACTION_BITS)
    line = [fixed.astype(np.int32)]
    cv2.polylines(veil, line, False, (255 * opacity,), max(round(thickness), 1), cv2.LINE_AA, _FRACTION_BITS)


def _veiled(picture: Pixels, veil: cv2.typing.MatLike, blur: float, shade: float) -> Pixels:
    veil = cv2.GaussianBlur(veil, (0, 0), blur) if blur else veil
    veil = cv2.merge([veil] * 3) if picture.ndim == 3 else veil
    behind = cv2.multiply(picture, cv2.bitwise_not(veil), scale=1 / 255)
    return np.asarray(cv2.addWeighted(behind, 1, veil, shade / 255, 0), np.uint8)
