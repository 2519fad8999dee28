"""The default settings against nuisances and real footage. docs/figures/events.md has the figures."""

from functools import lru_cache

import numpy as np
import pytest

from farwatch.edge.config.profiles import DEFAULT_PROFILE
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.sources import open_footage
from farwatch.tools.bench.nuisances import NuisanceTrial, generated_background, recorded_background
from farwatch.tools.cli import main
from farwatch.tools.evaluation.clips import load_clips
from farwatch.tools.evaluation.events import watch_clip
from farwatch.tools.synthetic.lookalikes import LOOKALIKES
from farwatch.tools.synthetic.nuisances import NUISANCES, Episode
from support.needs import corpus

SEED = 2
# Among thrashing leaves and on choppy water a target needs more contrast, nuisance or none.
CONTRASTS = {
    "bg_clouds_overcast": 70,
    "bg_field_treeline": 70,
    "bg_trees_fall": 110,
    "bg_turbulence_building": 70,
    "bg_twigs_wind": 70,
    "bg_water_canoe": 110,
}
KNOWN_MISSES = {
    ("bg_clouds_overcast", "exposure-step"),  # the sky burns out, and no round is taken while the view is lost
}


@lru_cache(maxsize=1)
def background(name):
    if name in CONTRASTS:
        return recorded_background(corpus("backgrounds", name, "video.mp4"))
    return generated_background(name, SEED)


@pytest.mark.parametrize("nuisance", NUISANCES)
@pytest.mark.parametrize(
    ("name", "seed"),
    [
        (3, 100),
        *(pytest.param(name, seed, marks=pytest.mark.slow) for seed, name in enumerate((3, 10, *CONTRASTS), 101)),
    ],
)
def test_a_nuisance_starts_no_event_and_hides_no_target(name, seed, nuisance):
    """Each background has a seed of its own, and training has seen none of them."""
    outcome = NuisanceTrial(nuisance, *background(name), seed, CONTRASTS.get(name, 70)).run(WatchSettings())
    assert [(message.frame, message.box) for message in outcome.false_events] == []
    if name != "bg_trees_fall":  # inside a thrashing crown, about half of the targets are missed
        during, after = outcome.found
        assert during == ((name, nuisance) not in KNOWN_MISSES), "a miss that is mended must leave the list"
        assert after


@pytest.mark.parametrize("nuisance", NUISANCES | LOOKALIKES)
def test_a_nuisance_changes_the_pictures_and_depends_only_on_its_seed(nuisance):
    pictures = np.array(background(3)[0][:10])
    effects = (
        (NUISANCES | LOOKALIKES)[nuisance](Episode(480, 320, 3, 5, np.random.default_rng(SEED))) for _ in range(2)
    )
    first, again = ([effect(picture, index / 3) for index, picture in enumerate(pictures)] for effect in effects)
    np.testing.assert_array_equal(first, again)
    assert np.count_nonzero(np.abs(np.subtract(first, pictures, dtype=np.int16)) > 10) > 1000


@pytest.mark.slow
@pytest.mark.parametrize("name", CONTRASTS)
def test_wind_water_and_shimmer_start_no_event(name):
    with open_footage(corpus("backgrounds", name, "video.mp4")) as source:
        pipeline = Pipeline(WatchSettings(), fps=source.fps)
        steps = [pipeline.process(frame) for frame in source]
    assert not any(step.events or step.notices for step in steps)
    assert {step.sight.state for step in steps} == {"learning", "watching"}


@pytest.mark.slow
def test_far_targets_give_events():
    figures = [watch_clip(clip, DEFAULT_PROFILE) for clip in load_clips(corpus("far"))]
    assert sum(bool(each.delays_s) for each in figures) == 20


def test_bad_footage_is_named(capsys):
    assert main(["bench", "nuisances", "missing.mp4"]) == 2
    assert capsys.readouterr().err.endswith("farwatch: missing.mp4: no such file or folder\n")
