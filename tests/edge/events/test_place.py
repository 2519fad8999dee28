"""Pixels come from a second model of the camera: vectors in earth-centred coordinates, on the WGS 84 ellipsoid."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from geographiclib.geodesic import Geodesic
from hypothesis import given, settings
from hypothesis import strategies as st

from farwatch.edge.config import Config, load_config
from farwatch.edge.config.site import SiteSettings
from farwatch.edge.errors import InputError
from farwatch.edge.events.geometry import Geometry
from farwatch.edge.events.place import Locator
from farwatch.edge.frame import Box, Frame
from farwatch.edge.pipeline import Pipeline
from farwatch.tools.synthetic.walk import walk
from support.staged import StagedView

WIDTH, HEIGHT = 4656, 3496
MAST = {"latitude": 35.0, "longitude": -116.0, "height_m": 12, "heading_deg": 90, "tilt_deg": -1, "fov_deg": 10}
WHOLE_VIEW = [[0, 0], [1, 0], [1, 1], [0, 1]]


def from_earths_centre(latitude, longitude, height_m):
    north, east = np.radians([latitude, longitude])
    squared = Geodesic.WGS84.f * (2 - Geodesic.WGS84.f)
    normal = Geodesic.WGS84.a / np.sqrt(1 - squared * np.sin(north) ** 2)
    up = np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    return up * [normal + height_m, normal + height_m, normal * (1 - squared) + height_m], up


def pixel_of(site, latitude, longitude, height_m=0.0):
    lens, up = from_earths_centre(site["latitude"], site["longitude"], site["height_m"])
    east = np.cross([0, 0, 1], up) / np.hypot(*up[:2])
    heading, tilt, roll = np.radians([site["heading_deg"], site["tilt_deg"], site.get("roll_deg", 0)])
    level = np.cos(heading) * np.cross(up, east) + np.sin(heading) * east
    ahead, right = np.cos(tilt) * level + np.sin(tilt) * up, np.cross(level, up)
    down = np.cross(ahead, right)
    right, down = np.cos(roll) * right + np.sin(roll) * down, np.cos(roll) * down - np.sin(roll) * right
    ray = from_earths_centre(latitude, longitude, height_m)[0] - lens
    scale = WIDTH / 2 / np.tan(np.radians(site["fov_deg"]) / 2) / (ray @ ahead)
    return WIDTH / 2 + scale * (ray @ right), HEIGHT / 2 + scale * (ray @ down)


def place_at(site, bearing_deg, range_m):
    found = Geodesic.WGS84.Direct(site["latitude"], site["longitude"], bearing_deg, range_m)
    return found["lat2"], found["lon2"]


def landmark(site, bearing_deg, range_m, height_m=0.0):
    latitude, longitude = place_at(site, bearing_deg, range_m)
    pixel = pixel_of(site, latitude, longitude, height_m)
    return {"pixel": pixel, "latitude": latitude, "longitude": longitude, "height_m": height_m}


def by_landmarks(site, *marks):
    return SiteSettings(**site | {"heading_deg": None, "tilt_deg": None, "landmarks": marks})


def person_at(site, bearing_deg, range_m):
    (x, foot), (_, head) = (pixel_of(site, *place_at(site, bearing_deg, range_m), height) for height in (0, 1.7))
    return Box(x - 2, head, 4, foot - head)


@pytest.mark.parametrize(
    ("changes", "bearing_deg", "range_m"),
    [
        ({}, 90, 700),
        ({}, 94, 200),
        ({}, 86.5, 6000),  # a flat earth would put this at 4.9 km
        ({"heading_deg": 359, "latitude": -70.0}, 2, 1500),
        ({"longitude": 179.999}, 91, 900),
        ({"fov_deg": 90, "tilt_deg": -30, "height_m": 40}, 120, 90),
        ({"roll_deg": 2}, 94, 1200),
    ],
)
def test_a_person_is_placed_where_they_stand(changes, bearing_deg, range_m):
    site = MAST | changes
    found = Geometry(SiteSettings(**site), WIDTH, HEIGHT).position(person_at(site, bearing_deg, range_m))
    assert found.bearing_deg == pytest.approx(bearing_deg, abs=0.002)
    assert found.range_m == pytest.approx(range_m, rel=0.002)
    leaning = site["fov_deg"] > 60  # as uprights do at the side of a wide view from above
    assert found.height_m == pytest.approx(1.7, abs=0.1 if leaning else 0.03)
    missed = Geodesic.WGS84.Inverse(found.latitude, found.longitude, *place_at(site, bearing_deg, range_m))
    assert missed["s12"] < 0.002 * range_m


@pytest.mark.parametrize("fov_deg", [3, 10, 90])
def test_there_is_a_range_just_where_one_pixel_changes_it_by_at_most_half(fov_deg):
    site = MAST | {"fov_deg": fov_deg, "tilt_deg": -0.3}
    geometry = Geometry(SiteSettings(**site), WIDTH, HEIGHT)
    ranges = np.geomspace(geometry.horizon_m, 300, 2000)
    rows = np.array([pixel_of(site, *place_at(site, 90, range_m))[1] for range_m in ranges])
    for row in np.arange(round(rows[0]) - 3, rows[0] + 12):
        if abs(row - 1 - rows[0]) < 0.25:  # the ellipsoid's horizon and the sphere's are that far apart
            continue
        here, above = np.interp([row, row - 1], rows, ranges, left=np.inf)
        found = geometry.position(Box(WIDTH // 2 - 2, row - 10, 4, 10))
        assert ("range_m" in found.model_dump()) == (above < 1.5 * here), row
        assert found.bearing_deg == 90


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(0, 360), st.floats(-2.5, 2), st.floats(-80, 80), st.floats(-1, 1))
def test_two_landmarks_give_the_heading_and_the_tilt(heading_deg, tilt_deg, latitude, roll_deg):
    site = MAST | {"heading_deg": heading_deg, "tilt_deg": tilt_deg, "latitude": latitude, "roll_deg": roll_deg}
    marks = landmark(site, heading_deg - 4, 800), landmark(site, heading_deg + 3, 5000, height_m=60)
    geometry = Geometry(by_landmarks(site, *marks), WIDTH, HEIGHT)
    assert math.remainder(math.degrees(geometry.aim.bearing) - heading_deg, 360) == pytest.approx(0, abs=1e-3)
    assert math.degrees(geometry.aim.elevation) == pytest.approx(tilt_deg, abs=1e-3)
    assert max(geometry.misses_px) < 0.5


def test_a_near_landmark_that_is_off_on_the_map_hardly_turns_the_fit():
    near = landmark(MAST, 92, 200) | {"pixel": landmark(MAST, 91, 200)["pixel"]}  # by 3.5 m
    geometry = Geometry(by_landmarks(MAST, near, landmark(MAST, 87, 3000)), WIDTH, HEIGHT)
    assert math.degrees(geometry.aim.bearing) == pytest.approx(90, abs=0.01)


def test_landmarks_that_do_not_fit_give_a_fault_and_no_position():
    left, right = landmark(MAST, 86, 900), landmark(MAST, 94, 1000)
    swapped = Locator(
        by_landmarks(MAST, left | {"pixel": right["pixel"]}, right | {"pixel": left["pixel"]}), WIDTH, HEIGHT
    )
    assert "the landmarks disagree" in swapped.fault
    assert swapped.position(Box(100, 3000, 8, 8)) is None
    assert "outside this 1920x1080 frame" in Locator(by_landmarks(MAST, left, right), 1920, 1080).fault


def test_a_person_is_ten_pixels_tall_at_the_reach():
    reach_m = Geometry(SiteSettings(**MAST), WIDTH, HEIGHT).reach_m(1.7, 10)
    assert person_at(MAST, 90, reach_m).height == pytest.approx(10, abs=0.02)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.floats(-90, 90), st.floats(0.01, 170), st.floats(1e-3, 1e4), st.integers(0, WIDTH), st.integers(0, HEIGHT))
def test_any_aim_gives_a_position_that_can_be_sent(tilt_deg, fov_deg, height_m, x, y):
    site = SiteSettings(**MAST | {"tilt_deg": tilt_deg, "fov_deg": fov_deg, "height_m": height_m})
    found = Geometry(site, WIDTH, HEIGHT).position(Box(x, y, 8, 200))
    assert 0 <= found.bearing_deg < 360
    assert found.range_m is None or found.range_m >= 0


@pytest.mark.parametrize(
    ("rule", "rows"), [({"min_size_m": 1.5}, [100, 300]), ({"max_size_m": 1.5}, [100, 650]), ({}, [100, 300, 650])]
)
def test_one_size_in_metres_serves_near_and_far(rule, rows):
    """One size in pixels is about 4 m at row 300, and 0.5 m at row 650. Row 100 is sky, so it has no size."""
    view = StagedView(site=MAST, zones={"all": {"polygon": WHOLE_VIEW, **rule}})
    view.walk(200 + 100j, 500 + 300j, 800 + 650j)
    assert sorted(round(event.trail.points[0].imag / 50) * 50 for event in view.events) == rows


def test_every_message_of_an_event_has_a_position_with_a_site_and_none_without():
    def messages(**tables):
        pipeline = Pipeline(Config.model_validate(tables), fps=10)
        steps = [pipeline.process(Frame(picture, index / 10)) for index, picture in enumerate(walk(95))]
        steps.append(pipeline.close())
        return [json.loads(event.model_dump_json()) for step in steps for event in step.events]

    placed, plain = messages(site=MAST | {"tilt_deg": -10}), messages()
    assert [message["type"] for message in placed] == [message["type"] for message in plain] != []
    assert all({*m["position"]} == {"bearing_deg", "range_m", "latitude", "longitude", "height_m"} for m in placed)
    assert not any("position" in message for message in plain)


def test_a_camera_without_a_site_does_not_load_the_geodesy_library():
    script = "import sys, farwatch.edge.daemon.loop, farwatch.edge.events.place as place\n"
    script += "place.Locator(None, 640, 480); sys.exit('geographiclib' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


SITE = "[site]\nlatitude = 35\nlongitude = -116\nheight_m = 12\nfov_deg = 10\n"
LANDMARK = "[[site.landmarks]]\npixel = [5, 5]\nlatitude = 35\nlongitude = -115.99\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SITE + "heading_deg = 90", "site: give heading_deg and tilt_deg, or two"),
        (SITE + LANDMARK, "site: give two or more landmarks"),
        (SITE + LANDMARK * 2, "in different places"),
        (SITE + LANDMARK + LANDMARK.replace("pixel", "pixels"), "nearest valid key is site.landmarks.1.pixel$"),
        (SITE.replace("35", "116"), "site.latitude: .* 90"),
        (f"[zones.yard]\npolygon = {WHOLE_VIEW}\nmin_size_m = 1", r"zones.yard: a size in metres needs a \[site\]"),
        (f"[zones.yard]\npolygon = {WHOLE_VIEW}\nmin_size_m = 2\nmax_size_m = 1", "max_size_m is less"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_site_names_its_cause(tmp_path, text, cause):
    (tmp_path / "camera.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_config(tmp_path / "camera.toml")
