import itertools
from zoneinfo import ZoneInfo

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.protocol.events import MarkedEvent
from farwatch.tools.console.offers import PastAlert, find_offers
from farwatch.tools.console.replay import RuleReplay
from farwatch.tools.console.spots import find_spots
from farwatch.tools.hub.records import fold
from support.messages import event

OSLO = ZoneInfo("Europe/Oslo")
YARD = {"polygon": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]}
SCATTERED = [(100 + 120 * step, 900 - 110 * step) for step in range(7)]
numbers = itertools.count(1)


def past(mark, at=(200, 300), size=20, label="unknown", margin=20, **fields):
    usual = {"path": [at], "box": (0, 0, size, size), "frame_size": (1000, 1000), "margin": margin}
    return PastAlert(next(numbers), mark, label, fold(None, MarkedEvent(**dict(event(**usual | fields))), 0))


def watch(**zones):
    return WatchSettings(detector={"profile": "flicker", "threshold": 1}, zones=zones)


def rules(alerts, **zones):
    return [(offer["rule"], offer["false"]) for offer in find_offers(alerts, watch(**zones), OSLO)]


def test_a_spot_covers_the_alerts_that_gather_and_no_others():
    bush = [past(None, size=10, path=path).record for path in ([(200, 300), (210, 300)], [(220, 320)], [(205, 290)])]
    others = [past(None, size=10, path=path).record for path in ([(800, 100)], [(0, 300), (210, 300), (420, 300)])]
    assert find_spots(others + bush) == [((0.18, 0.27), (0.24, 0.27), (0.24, 0.34), (0.18, 0.34))]
    assert find_spots(others) == find_spots([]) == []


def test_an_insect_all_over_the_view_is_cured_by_a_size():
    insects = [past("false", at, size=4 + index % 2) for index, at in enumerate(SCATTERED)]
    offer = find_offers([*insects, past("real"), past(None, size=3)], watch(), OSLO)[0]
    assert (offer["rule"], offer["false"], offer["real"], offer["unmarked"]) == ({"min_size_px": 6}, 7, 0, 1)
    assert rules(insects[:2]) == []


@pytest.mark.parametrize("kept", [past("real", size=4), past(None, size=4, label="person")])
def test_no_rule_is_offered_that_would_lose_a_real_alert_or_a_person(kept):
    assert rules([*(past("false", at, size=4) for at in [*SCATTERED, *[(200, 300)] * 3]), kept]) == []


def test_a_rule_that_would_blind_the_view_needs_a_real_alert_that_it_keeps():
    large = [past("false", at, size=30) for at in SCATTERED]
    assert rules(large) == []
    assert rules([*large, past("real", size=50)]) == [({"min_size_px": 31}, 7)]


@pytest.mark.parametrize(
    ("false", "rule"),
    [
        ([past("false", size=90)] * 3, {"max_size_px": 89}),
        ([past("false", margin=1.5)] * 3, {"sensitivity": 0.6}),
        ([past("false", label="bird")] * 3, {"ignore_labels": ["bird"]}),
        (
            [past("false", time=f"2026-06-0{day}T05:20:00Z") for day in (1, 2, 3)],
            {"schedule": ("08:00-07:00",), "time_zone": "Europe/Oslo"},
        ),
    ],
)
def test_each_kind_of_rule_is_found_where_only_it_tells_false_from_real(false, rule):
    copies = [PastAlert(next(numbers), "false", alert.label, alert.record) for alert in false]
    assert rules([*copies, past("real", time="2026-06-01T12:00:00Z")]) == [(rule, 3)]


def test_a_zone_is_changed_and_a_spot_in_it_keeps_its_rules():
    yard = YARD | {"sensitivity": 2, "min_size_px": 3}
    (offer,) = find_offers([past("false", at, size=5) for at in SCATTERED[:4]], watch(yard=yard), OSLO)
    assert (offer["name"], offer["rule"]) == ("yard", {"min_size_px": 6})
    (offer,) = find_offers([past("false", size=5) for _ in range(3)], watch(yard=yard), OSLO)
    assert (offer["name"], offer["zone"]["sensitivity"], offer["zone"]["min_size_px"]) == (None, 2, 6)


PLACES = st.sampled_from([(200, 300), (210, 310), (495, 500), (505, 505), (800, 100)])
ALERTS = st.builds(
    past,
    st.sampled_from(["false", "false", "false", "real", None]),
    size=st.sampled_from([4, 5, 20, 90]),
    margin=st.sampled_from([1.2, 3, 20]),
    path=st.lists(PLACES, min_size=1, max_size=2),
)


@settings(derandomize=True, max_examples=40, deadline=None, phases=[Phase.generate])
@given(st.lists(ALERTS, min_size=8, max_size=20), st.sampled_from([{}, {"yard": YARD | {"min_size_px": 5}}]))
def test_an_offer_does_what_it_says_once_it_is_applied(alerts, zones):
    def kept(under):
        return {alert.number for alert in alerts if (RuleReplay(watch(**under)).kept_below(alert.record) or 0) > 1}

    for offer in find_offers(alerts, watch(**zones), OSLO):
        assert kept(zones) - kept(zones | {offer["name"] or "new": offer["zone"]}) == set(offer["numbers"])
        assert not [alert for alert in alerts if alert.mark == "real" and alert.number in offer["numbers"]]
