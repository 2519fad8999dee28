"""The steps from footage to a model, and from a model to one that knows a site."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.train.gathering import gather
from farwatch.tools.train.judging import Tally, looks_at, move_bar, replay, tally, teach_judging
from farwatch.tools.train.looking import teach_looking
from farwatch.tools.train.model import Model
from farwatch.tools.train.samples import Samples

log = logging.getLogger(__name__)

_VALIDATION_EVERY = 6  # of the empty clips, in order of name
_FALSE_EVENTS_PER_MEGAPIXEL_S = 0.02
_BARS = np.arange(0, 8, 0.1)


@dataclass(frozen=True)
class Recipe:
    work: Path
    """A folder for the samples."""
    seed: int = 0
    effort: float = 1.0
    """Scales the number of takes and of steps."""

    def train(self, clips: Sequence[Clip]) -> tuple[Model, Tally]:
        """Return a new model, and how it does on the clips that were kept back to set its bar."""
        clips = sorted(clips, key=lambda clip: clip.name)
        empty = [clip for clip in clips if not clip.boxes]
        kept_back = empty[::_VALIDATION_EVERY] if len(empty) > 1 else []
        training = self._gather("training", [clip for clip in clips if clip not in kept_back], 56, 600)
        validation = self._gather("validation", kept_back, 60, 120)
        model = self._teach(None, training, steps=40_000, rate=3e-3)
        paths = replay(looks_at(model, validation))
        tallies = ((bar, tally(model, paths, bar)) for bar in _BARS.tolist())
        quiet = (bar for bar, t in tallies if t.false_events <= _FALSE_EVENTS_PER_MEGAPIXEL_S * t.megapixel_seconds)
        move_bar(model, next(quiet, _BARS[-1]))
        return model, tally(model, paths)

    def adapt(self, start: Path, site: Sequence[Clip], others: Sequence[Clip]) -> Model:
        """Generated scenes and `others` keep the model from forgetting what it knew."""
        samples = self._gather(
            "site", [*list(site) * max(4 // len(site), 1), *others], 56 if len(others) < 4 else 12, 160
        )
        return self._teach(start, samples, steps=2_000, rate=4e-4)

    def _gather(self, name: str, clips: Sequence[Clip], takes: int, generated: int) -> Samples:
        path = self.work / f"{name}.crops"
        return gather(path, clips, takes=self._scaled(takes), generated=self._scaled(generated), seed=self.seed)

    def _teach(self, start: Path | None, samples: Samples, *, steps: int, rate: float) -> Model:
        torch.set_num_threads(1)  # so that the sums, and with them the weights, do not depend on the machine's cores
        torch.manual_seed(self.seed)
        model, random = Model.load(start) if start else Model(), np.random.default_rng(self.seed)
        teach_looking(model, samples, steps=self._scaled(steps), rate=rate, random=random)
        if not start:
            teach_judging(model, replay(looks_at(model, samples), random), steps=self._scaled(1500), rate=1e-2)
        return model

    def _scaled(self, count: int) -> int:
        return max(round(self.effort * count), 1)
