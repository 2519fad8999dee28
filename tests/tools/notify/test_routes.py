from datetime import datetime, timezone
from importlib.resources import files

import pytest

from farwatch.edge.config.site import Location
from farwatch.edge.errors import InputError
from farwatch.tools.notify.audience import Audience
from farwatch.tools.notify.news import Bulletin
from farwatch.tools.notify.routes import load_routes
from support.messages import alert

URL = "json://127.0.0.1:9/hunter2"  # nothing is sent here


def monday(hour):
    return datetime(2026, 6, 1, hour, tzinfo=timezone.utc).timestamp()


@pytest.fixture
def guard():
    return load_routes(files("farwatch.firmware_config") / "routes.toml", {}, {}).routes["night-guard"]


@pytest.mark.parametrize(
    ("changes", "earliest"),
    [
        ({}, 0),
        ({"device": "gate"}, 0),
        ({"device": "gate-2"}, None),
        ({"zones": ()}, None),
        ({"label": "bird"}, None),
        ({"zones": (), "test": True}, 0),
        ({"time": monday(15)}, None),  # 17:00 in Oslo
    ],
)
def test_the_example_sends_chosen_cameras_zones_and_hours(guard, changes, earliest):
    usual = {"device": "north-1", "event": "e", "zones": ("road", "yard"), "time": monday(16)}
    assert guard.earliest(alert(**usual | changes)) == earliest


def test_a_fault_waits_for_a_routes_hours(guard):
    def blind(hour):
        return Bulletin(device="gate", time=monday(hour), title="gate is blind", text="")

    assert guard.earliest(blind(17)) is None
    guard = guard.model_copy(update={"faults": True})
    assert (guard.earliest(blind(17)), guard.earliest(blind(10))) == (0, monday(16))


def test_a_fault_waits_for_sunset_but_not_for_the_end_of_a_polar_day(guard):
    guard = guard.model_copy(update={"faults": True, "schedule": ("sunset-sunrise",)})
    blind = Bulletin(device="gate", time=monday(10), title="gate is blind", text="")
    assert guard.earliest(blind, Location(latitude=0, longitude=0)) == pytest.approx(monday(18), abs=300)
    assert guard.earliest(blind, Location(latitude=80, longitude=0)) == guard.earliest(blind, None) == 0


def test_options_win_over_the_file_but_not_over_a_route():
    options = {"time_zone": "UTC", "daily": "7:30", "console": None}
    file = load_routes(files("farwatch.firmware_config") / "routes.toml", options, {"to": [URL]})
    assert [(route.time_zone, str(route.daily)) for route in file.routes.values()] == [
        ("UTC", "08:00:00"),
        *[("UTC", "07:30:00")] * 3,
    ]
    assert (file.console, file.mqtt.url) == ("https://console.example.org", "mqtt://localhost")


def test_files_from_windows_are_read_and_a_shared_url_is_one_destination(tmp_path):
    (tmp_path / "urls").write_bytes(f"\ufeff# mine\r\n\r\n  {URL} \r\n{URL}2".encode())
    (tmp_path / "routes.toml").write_bytes(b'\xef\xbb\xbf[routes.a]\r\nto_file = "urls"\r\ndaily = 08:00:00\r\n')
    audience = Audience(load_routes(tmp_path / "routes.toml", {}, {"to": [URL]}))
    assert [each.name for each in audience.destinations] == [f"routes.a, urls line {line} (JSON)" for line in (3, 4)]
    assert len(audience.earliest(alert())) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[routes.a]\nwebhook = "hunter2"', "routes.a.webhook: the URL must start with"),
        ('[routes.a]\nfrigate = "http://me:hunter2@:5000"', "routes.a.frigate: the URL's host or port"),
        (f'[routes.a]\nto = ["{URL}"]\nignore_labels = ["unknown"]', "unknown cannot be ignored"),
        (f'[routes.a]\nto = ["{URL}"]\nignore_labels = ["deer"]', "routes.a.ignore_labels.*'animal'"),
        (f'[routes.a]\nto = ["{URL}"]\nlevel = "all"', "routes.a.level.*'possible' or 'confirmed'"),
        (f'[routes.a]\nto = ["{URL}"]\nquiet_s = -1', "routes.a.quiet_s"),
        (URL, "not valid TOML"),
        (f"[routes.a]\nto = {URL}", "not valid TOML"),
        (f'[routes.a]\nto = "{URL}"', "routes.a.to: give a list"),
        ('[routes.a]\nto = ["jsno://hunter2"]', "routes.a, URL 1 is not a URL that Apprise can use"),
        ('[routes.a]\nto = [""]', "routes.a, URL 1 is not a URL"),
        ('[routes.a]\ncameras = ["mast"]', "routes.a: give Apprise URLs"),
        ('[routes.a]\nto_file = "missing"', "missing: No such file"),
        ('[routes.a]\nto_file = "/dev/null"', "holds no URL"),
        (f'[routes.a]\nto = ["{URL}"]\ncamera = ["mast"]', "nearest valid key is routes.a.cameras"),
        (f'[routes.a]\nto = ["{URL}"]\ndaily = 8', "routes.a.daily: give a time of day"),
        (f'[routes.a]\nto = ["{URL}"]\nschedule = ["nights"]', "not a day"),
        (f'time_zone = "CEST"\n[routes.a]\nto = ["{URL}"]', "not a time zone"),
        (f'console = "console.local"\n[routes.a]\nto = ["{URL}"]', "console: the URL must start with"),
        (f'schema = 2\n[routes.a]\nto = ["{URL}"]', "schema"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_file_names_its_cause_and_no_token(tmp_path, text, cause):
    (tmp_path / "routes.toml").write_text(text)
    with pytest.raises(InputError, match=cause) as error:
        Audience(load_routes(tmp_path / "routes.toml", {}, {}))
    assert "hunter2" not in str(error.value).replace(str(tmp_path), "")
