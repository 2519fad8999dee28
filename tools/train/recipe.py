"""The steps from footage to a model, and from a model to one that knows a site."""

import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from farwatch.edge.events.strictness import CONFIRMING_LOG_ODDS
from farwatch.edge.protocol.events import Level
from farwatch.edge.system.board import cores
from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.terminal import with_progress
from farwatch.tools.train.curriculum import Curriculum
from farwatch.tools.train.gathering import GENERATED, begin_gathering, prepare, processes
from farwatch.tools.train.judging import JudgeScore, score, set_threshold, teach_judging
from farwatch.tools.train.looking import Lessons, RecentSamples, looking_loss
from farwatch.tools.train.model import TorchModel
from farwatch.tools.train.replay import replay
from farwatch.tools.train.samples import Record, Samples
from farwatch.tools.train.twists import Twist, twists_for

log = logging.getLogger(__name__)

_SAMPLES_KEPT_A_CLIP, _PASSES_KEPT = 380, 4
_JUDGED_PASSES = 8  # the last, besides the unfamiliar clips
_JUDGE_STEPS = 6000
_FALSE_EVENTS_PER_MEGAPIXEL_S = 0.0192


@dataclass(frozen=True)
class _Plan:
    passes: int
    joins: tuple[int, ...]
    """The passes at which more empty footage joins."""
    clips: int
    steps: int
    """Both are for one pass."""
    rate: float
    drills: int = 0
    """Clips for the judge alone, which the passes give too few of each nuisance."""


_NEW = _Plan(passes=24, joins=(0, 7, 12, 16), clips=560, steps=2100, rate=0.02, drills=2400)
_ADAPTING = _Plan(passes=4, joins=(0,), clips=60, steps=250, rate=0.003)


@dataclass
class Experience:
    """What the passes leave for the judge."""

    samples: RecentSamples
    looks: int = 0
    unfamiliar: list[Record] = field(default_factory=list)
    latest: list[Record] = field(default_factory=list)


@dataclass(frozen=True)
class Recipe:
    work: Path
    """A folder for the decoded footage, and for the networks on the way."""
    seed: int = 0
    effort: float = 1.0
    """Scales the number of training clips and of steps."""

    def __post_init__(self) -> None:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # PyTorch asks for this, to repeat a GPU's sums
        torch.use_deterministic_algorithms(True, warn_only=True)
        torch.set_num_threads(max(cores() // 2, 1))  # the other cores gather the next pass meanwhile
        torch.manual_seed(self.seed)

    def train(self, clips: Sequence[Clip]) -> tuple[TorchModel, dict[Level, JudgeScore]]:
        """Return a new model, and how its judge does in the weather that was new to the network that looked."""
        random = np.random.default_rng(self.seed)
        model, experience = self._learn(TorchModel(), sorted(clips, key=lambda clip: clip.name), _NEW, random)
        return model, self._teach_judge(model.cpu(), experience.unfamiliar, experience.latest)

    def _teach_judge(
        self, model: TorchModel, unfamiliar: list[Record], latest: list[Record]
    ) -> dict[Level, JudgeScore]:
        """Half of the plain, unfamiliar clips are kept from the judge too, and set its threshold."""
        random = np.random.default_rng(self.seed)
        torch.manual_seed(self.seed)
        jobs = [(record, Twist(), True) for record in unfamiliar]
        jobs += [(record, twist, False) for record in latest for twist in twists_for(record, random)]
        with processes() as pool:
            replaying = pool.map(replay, *zip(*jobs, strict=True), chunksize=20)
            replays = [*with_progress(replaying, "Following tracks", len(jobs))]
        kept_back = set([index for index, record in enumerate(unfamiliar) if record.is_plain][::2])
        lessons = [each for index, each in enumerate(replays) if index not in kept_back]
        teach_judging(model, lessons, steps=self._scaled(_JUDGE_STEPS), random=random)
        unseen = [replays[index] for index in sorted(kept_back)]
        set_threshold(model, unseen, _FALSE_EVENTS_PER_MEGAPIXEL_S)
        return {"possible": score(model, unseen, 0), "confirmed": score(model, unseen, CONFIRMING_LOG_ODDS)}

    def adapt(self, start: Path, site: Sequence[Clip], others: Sequence[Clip]) -> TorchModel:
        """The judge stays as it is. Generated scenes and `others` keep it from forgetting."""
        model, _ = self._learn(TorchModel.load(start), [*site, *others], _ADAPTING, np.random.default_rng(self.seed))
        model.cpu()
        return model

    def _learn(
        self, model: TorchModel, clips: Sequence[Clip], plan: _Plan, random: np.random.Generator
    ) -> tuple[TorchModel, Experience]:
        """Each pass watches fresh clips with the newest model, while that learns from the passes before."""
        footages, figures = prepare(clips, self.work)
        curriculum = Curriculum(footages, [clip.source or clip.name for clip in clips], plan.passes, plan.joins)
        count, steps = self._scaled(plan.clips), self._scaled(plan.steps)
        experience = Experience(RecentSamples(_SAMPLES_KEPT_A_CLIP * _PASSES_KEPT * count))
        model.to("cuda" if torch.cuda.is_available() else "cpu", memory_format=torch.channels_last)
        lessons = Lessons([model.towers, model.head], steps=plan.passes * steps, rate=plan.rate)
        # Its recent weights, averaged, are as good as the model would be if it stopped here.
        settled = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(max(1 - 4 / steps, 0)))

        def begin(number: int, pool: ProcessPoolExecutor) -> tuple[list[int], Iterator[tuple[Record, Samples]]]:
            path, indices = self.work / f"pass-{number}.onnx", curriculum.draw(number, count, random)
            path.write_bytes(settled.module.to_onnx())
            return indices, begin_gathering(pool, indices, curriculum.weathers(number), path, [self.seed, number])

        with processes(footages, figures) as pool:
            indices, gathered = begin(0, pool)
            for number in with_progress(range(plan.passes), "Learning to look"):
                unfamiliar = np.flatnonzero(curriculum.unfamiliar(number))
                for index, (record, samples) in zip(indices, gathered, strict=True):
                    experience.samples.add(samples)
                    experience.looks += sum(targets.size for _, targets in record.rounds)
                    if index in unfamiliar:
                        experience.unfamiliar.append(record)
                    elif number >= plan.passes - _JUDGED_PASSES:
                        experience.latest.append(record)
                if number + 1 < plan.passes:
                    indices, gathered = begin(number + 1, pool)
                for crops, facts in experience.samples.batches(steps, random):
                    lessons.learn(looking_loss(model, crops, facts))
                    settled.update_parameters(model)
                log.info(
                    "pass %d: %d looks so far, %d of them kept", number + 1, experience.looks, experience.samples.count
                )
            if plan.drills:
                experience.latest += self._drills(settled.module, pool, curriculum, plan)
        return settled.module, experience

    def _drills(
        self, model: TorchModel, pool: ProcessPoolExecutor, curriculum: Curriculum, plan: _Plan
    ) -> list[Record]:
        path, seed, last = self.work / "looking.onnx", [self.seed, plan.passes], plan.passes - 1
        path.write_bytes(model.to_onnx())
        weathers = curriculum.weathers(last)
        drawn = curriculum.draw(last, self._scaled(plan.drills), np.random.default_rng(seed))
        indices = [index for index in drawn if index in (GENERATED, *weathers)]
        gathered = begin_gathering(pool, indices, weathers, path, seed, are_drills=True)
        return [record for record, _ in with_progress(gathered, "Watching nuisances", len(indices))]

    def _scaled(self, count: int) -> int:
        return max(round(self.effort * count), 1)
