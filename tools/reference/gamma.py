"""The Kullback-Leibler divergence between two Gamma densities.

SciPy has the two special functions, but parity also runs on boards that do not have SciPy.
"""

import numpy as np
from numpy.typing import ArrayLike

from farwatch.tools.reference.filters import Image

_SHIFT = 8  # the asymptotic series are good to 1e-11 from here up; recurrences bring smaller arguments to them


def _log_gamma_and_digamma(x: Image) -> tuple[Image, Image]:
    steps = [x + k for k in range(_SHIFT if x.min() < _SHIFT else 0)]
    z = x + len(steps)
    log_z, w = np.log(z), 1 / z**2
    log_gamma = (z - 0.5) * log_z - z + np.log(2 * np.pi) / 2 + (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w / 1680))) / z
    digamma = log_z - 0.5 / z - w * (1 / 12 - w * (1 / 120 - w * (1 / 252 - w / 240)))
    return log_gamma - sum(map(np.log, steps)), digamma - sum(1 / step for step in steps)


def divergence(posterior: tuple[ArrayLike, ArrayLike], prior: tuple[ArrayLike, ArrayLike]) -> Image:
    """KL(posterior ‖ prior) in nats. Each density is given as (shape, rate)."""
    alpha, beta, a, b = (np.asarray(parameter, np.float64) for parameter in (*posterior, *prior))
    log_gamma_a, _ = _log_gamma_and_digamma(a)
    log_gamma_alpha, digamma_alpha = _log_gamma_and_digamma(alpha)
    kl = a * np.log(beta / b) + log_gamma_a - log_gamma_alpha + b * alpha / beta + (alpha - a) * digamma_alpha - alpha
    return np.asarray(kl)
