"""Guards for docs/figures/accuracy.md. Scores are exact on any CPU, so each floor lies just under what was measured."""

import pytest

from farwatch.tools.evaluation.accuracy import measure
from farwatch.tools.evaluation.chips import Rule
from farwatch.tools.evaluation.clips import load_clip
from farwatch.tools.evaluation.methods import choose_methods
from farwatch.tools.evaluation.results import evaluate_set
from support.needs import corpus

pytestmark = pytest.mark.slow

FOUND = "detection_at_1%"


def test_far_keeps_its_figures():
    far, clutter, camouflage = (
        found["far"] for found in measure(corpus(), choose_methods(["far"]), quick=True).values()
    )
    assert far.pooled[FOUND].value >= 0.98
    assert clutter.pooled[FOUND].value >= 0.80
    assert clutter.clip_mean[FOUND].value >= 0.76
    assert camouflage.pooled[FOUND].value >= 0.61


def test_far_ranks_chips_as_its_float_reference_does():
    clips = [load_clip(corpus(name)).shortened(100) for name in ("far/ir_bird_016", "clutter/cdnet_traffic")]
    found = evaluate_set("", clips, choose_methods(["far", "far-float"]), [Rule.CENTRE]).summaries[Rule.CENTRE]
    fixed, floating = ({clip: figures["auc"] for clip, figures in summary.clips.items()} for summary in found.values())
    assert fixed == pytest.approx(floating, abs=0.002)
