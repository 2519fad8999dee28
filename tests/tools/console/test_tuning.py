import pytest

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.protocol.events import MarkedEvent
from farwatch.tools.console.edits import Draft, Edit
from farwatch.tools.console.replay import RuleReplay, sizes_px
from farwatch.tools.hub.records import fold
from farwatch.tools.synthetic.walk import walk

LEFT, RIGHT = [[0, 0], [0.2, 0], [0.2, 1], [0, 1]], [[0.2, 0], [1, 0], [1, 1], [0.2, 1]]


def settings(threshold=None, profile="flicker", **zones):
    return WatchSettings(detector={"profile": profile, "threshold": threshold}, zones=zones)


def kept_below(alert, watch_settings):
    return RuleReplay(watch_settings).kept_below(alert)


def alerts_under(watch_settings):
    pipeline, alerts = Pipeline(watch_settings, fps=10), {}
    steps = [pipeline.process(Frame(picture, index / 10)) for index, picture in enumerate(walk(95))]
    for message in (message for step in [*steps, pipeline.close()] for message in step.events):
        heard = MarkedEvent.model_validate_json(message.model_dump_json())
        alerts[message.event] = fold(alerts.get(message.event), heard, 0)
    return [*alerts.values()]


@pytest.mark.parametrize(("profile", "zones"), [("far", {}), ("flicker", {"a": {"polygon": RIGHT, "sensitivity": 3}})])
def test_the_preview_agrees_with_a_second_run(profile, zones):
    (alert,) = alerts_under(settings(None, profile))
    resting = PROFILES[profile].resting
    excess = kept_below(alert, settings(None, profile, **zones)) - resting
    assert alerts_under(settings(resting + 0.98 * excess, profile, **zones))
    assert not alerts_under(settings(resting + 1.02 * excess, profile, **zones))


def test_only_a_zone_over_the_whole_path_drops_an_alert():
    (alert,) = alerts_under(settings())
    assert kept_below(alert, settings(road={"polygon": RIGHT, "ignore": True})) is None
    assert kept_below(alert, settings(road={"polygon": LEFT, "privacy": True})) == kept_below(alert, settings())


def test_the_preview_of_a_size_limit_agrees_with_a_second_run():
    (alert,) = alerts_under(settings())
    least_px, most_px = sizes_px(alert)
    # Between two of its messages, the walker's box is for a moment over twice as long as in either.
    for limit, is_kept in [({"min_size_px": least_px}, True), ({"min_size_px": 3 * most_px}, False)]:
        limited = settings(all={"polygon": [[0, 0], [1, 0], [1, 1], [0, 1]]} | limit)
        assert bool(kept_below(alert, limited)) == bool(alerts_under(limited)) == is_kept


def test_a_65th_zone_is_refused_in_plain_words():
    with pytest.raises(InputError, match=r"^a camera can have 64 zones, so remove one first$"):
        draft_of({f"zone {number}": A for number in range(65)}).settings()


def test_only_what_changed_is_written():
    def draft(**zones):
        return {"profile": "flicker", "threshold": 0.5, "zones": zones}

    plain, ignored = {"polygon": LEFT}, {"polygon": LEFT, "ignore": True}
    base = draft(same=plain, gone=plain, shared=ignored, local=plain)
    edit = Edit(base=base, draft=draft(same=plain, shared=plain, local=ignored, new=plain))
    assert edit.values({"same": {}, "gone": {}, "shared": {}}) == {
        ("zones", "gone"): None,
        ("zones", "shared", "ignore"): False,
        ("zones", "local", "ignore"): True,
        ("zones", "local", "polygon"): LEFT,
        ("zones", "new", "polygon"): LEFT,
    }


def test_a_threshold_is_written_with_its_profile():
    base = {"profile": "flicker", "threshold": 0.5, "zones": {}}
    values = Edit(base=base, draft=base | {"threshold": 0.6}).values({})
    assert values == {("detector", "profile"): "flicker", ("detector", "threshold"): 0.6}


A, B, PRIVATE = {"polygon": LEFT}, {"polygon": RIGHT}, {"polygon": LEFT, "privacy": True}


def draft_of(zones, threshold=1):
    return Draft(profile="far", threshold=threshold, zones=zones)


@pytest.mark.parametrize(
    ("base", "mine", "renames", "theirs", "clashes"),
    [
        ({}, {"a": A}, {}, {"a": B}, True),
        ({}, {"a": A}, {}, {"a": A}, False),
        ({}, {"a": A}, {}, {"b": B}, False),
        ({"a": A}, {}, {}, {"a": PRIVATE}, True),
        ({"a": A}, {"a": B}, {}, {}, True),
        ({"a": A}, {"a": A}, {}, {}, False),
        ({"a": A}, {"b": A}, {"a": "b"}, {"b": A}, True),
    ],
)
def test_only_two_different_changes_of_one_thing_clash(base, mine, renames, theirs, clashes):
    edit = Edit(base=draft_of(base), draft=draft_of(mine, 2), renames=renames)
    assert bool(edit.clashes(draft_of(theirs))) == clashes
    assert "the threshold" in edit.clashes(draft_of(theirs, 3))


@pytest.mark.parametrize(
    ("zones", "renames", "asks"),
    [
        ({}, {}, True),
        ({"p": A | {"ignore": True}}, {}, True),
        ({"p": PRIVATE | B}, {}, True),
        ({"p": A}, {"a": "p"}, True),
        ({"q": PRIVATE, "p": B}, {"p": "q"}, False),
    ],
)
def test_what_may_uncover_a_privacy_zone_asks_first(zones, renames, asks):
    base = draft_of({"p": PRIVATE, "a": A})
    assert bool(Edit(base=base, draft=draft_of(zones), renames=renames).privacy_questions()) == asks
