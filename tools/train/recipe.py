"""The steps from footage to a model, and from a model to one that knows a site."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.train.gathering import gather
from farwatch.tools.train.judging import Tally, move_bar, replay, tally, teach_judging
from farwatch.tools.train.looking import looked_at, teach_looking
from farwatch.tools.train.model import Model
from farwatch.tools.train.samples import Samples

_FALSE_EVENTS_PER_MEGAPIXEL_S = 0.05
_BARS = np.arange(-2, 8, 0.1)


@dataclass(frozen=True)
class Recipe:
    work: Path
    """A folder for the samples and the networks on the way. What is there already is used again."""
    seed: int = 0
    effort: float = 1.0
    """Scales the number of takes and of steps."""

    def __post_init__(self) -> None:
        torch.set_num_threads(1)  # so that the sums, and with them the weights, do not depend on the number of cores

    def train(self, clips: Sequence[Clip]) -> tuple[Model, Tally]:
        """Return a new model, and how its judge does on clips that were new to the network that looked.

        A scout learns from half of the empty clips. On the other half it makes the mistakes that the model will make
        in weather that it has never seen, and from those the judge learns when to doubt it.
        """
        clips = sorted(clips, key=lambda clip: clip.name)
        new = [clip for clip in clips if not clip.boxes][::2]
        scout = self._taught("scout", None, self._gather("first", [c for c in clips if c not in new], 50, 400), 5000)
        samples = self._gather("second", clips, 50, 720, scout)
        model = Model.load(self._taught("looker", scout, samples, 17_000, rate=0.015))
        unfamiliar = [record for record in samples.records if record.footage in {clip.name for clip in new}]
        paths = replay([*unfamiliar, *looked_at(model, samples)], self._seeded())
        teach_judging(model, paths, steps=self._scaled(1500), rate=1e-2)
        paths = replay([record for record in unfamiliar if record.is_plain])
        tallies = ((bar, tally(model, paths, bar)) for bar in _BARS.tolist())
        quiet = (bar for bar, t in tallies if t.false_events <= _FALSE_EVENTS_PER_MEGAPIXEL_S * t.megapixel_seconds)
        move_bar(model, next(quiet, _BARS[-1]))
        return model, tally(model, paths)

    def adapt(self, start: Path, site: Sequence[Clip], others: Sequence[Clip]) -> Model:
        """The judge stays as it is. Generated scenes and `others` keep the model from forgetting what it knew."""
        clips = [*list(site) * max(4 // max(len(site), 1), 1), *others]
        samples = self._gather("site", clips, max(200 // len(clips), 4), 120, start)
        return Model.load(self._taught("adapted", start, samples, 1000, rate=0.003))

    def _gather(
        self, name: str, clips: Sequence[Clip], takes: int, generated: int, scout: Path | None = None
    ) -> Samples:
        counts = {"takes": self._scaled(takes), "generated": self._scaled(generated)}
        return gather(self.work / f"{name}.crops", clips, **counts, seed=self.seed, scout=scout)

    def _taught(self, name: str, start: Path | None, samples: Samples, steps: int, rate: float = 0.02) -> Path:
        if not (path := self.work / f"{name}.onnx").exists():
            random, model = self._seeded(), Model.load(start) if start else Model()
            teach_looking(model, samples, steps=self._scaled(steps), rate=rate, random=random)
            path.write_bytes(model.to_onnx())
        return path

    def _seeded(self) -> np.random.Generator:
        torch.manual_seed(self.seed)
        return np.random.default_rng(self.seed)

    def _scaled(self, count: int) -> int:
        return max(round(self.effort * count), 1)
