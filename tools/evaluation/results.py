"""One set of clips, scored by several methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from farwatch.tools.evaluation.chips import Rule
from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.evaluation.methods import Method
from farwatch.tools.evaluation.metrics import Sample, pool
from farwatch.tools.evaluation.scoring import ChipLog, score_clip
from farwatch.tools.evaluation.summary import Summary, summarise
from farwatch.tools.terminal import with_progress

RULE_NAMES = {Rule.CENTRE: "centre rule", Rule.PAPER: "25% rule"}


@dataclass(frozen=True)
class SetResult:
    name: str
    logs: dict[Clip, ChipLog]
    summaries: dict[Rule, dict[str, Summary]]
    """By rule, then by method."""

    def title(self, rule: Rule) -> str:
        return f"{self.name}, {RULE_NAMES[rule]}"

    def pooled(self, rule: Rule) -> dict[str, Sample]:
        return {name: pool([log.sample(name, rule) for log in self.logs.values()]) for name in self.summaries[rule]}


def evaluate_set(name: str, clips: Sequence[Clip], methods: Mapping[str, Method], rules: Sequence[Rule]) -> SetResult:
    logs = {clip: score_clip(clip, methods) for clip in with_progress(clips, name)}

    def summary(method: str, rule: Rule) -> Summary:
        return summarise({clip.name: log.sample(method, rule) for clip, log in logs.items()})

    return SetResult(name, logs, {rule: {method: summary(method, rule) for method in methods} for rule in rules})
