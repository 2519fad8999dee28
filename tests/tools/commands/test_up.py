import contextlib
import os
import signal
import subprocess
import types
from pathlib import Path

import pytest

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection, RefusedError
from farwatch.tools.bench.up import children_of
from farwatch.tools.cli import main
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.fleet.survey import Survey
from farwatch.tools.synthetic.walk import walk
from support import needs
from support.broker import Subscriber, eventually, mosquitto
from support.cameras import mediamtx, publishing
from support.console import ask
from support.daemon import farwatch
from support.people import webhook
from support.video import write_video

ZONE = "\n[devices.{}.zones.road]\npolygon = [[0, 0], [0.1, 0], [0.1, 0.1]]\nignore = true\n"


@contextlib.contextmanager
def up(folder, *arguments):
    needs.program("mosquitto", "apt-get install mosquitto")
    options = "--port", "0", "--state-dir", folder / "the state", "--no-identify"
    with (
        (folder / "log").open("w") as log,
        farwatch("up", *arguments, *options, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        first_line = process.stdout.readline()
        assert first_line, (folder / "log").read_text()
        yield types.SimpleNamespace(process=process, url=first_line.split()[-1], log=(folder / "log").read_text)


def child(running, word):
    return next((pid for pid, command in children_of(running.process.pid).items() if word in command), None)


def is_alive(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def has_in_force(survey, name, zones):
    report = survey.views[name].report
    return report and report.state == "applied" and list(report.config["zones"]) == zones


@pytest.mark.slow
def test_cameras_reach_a_phone_and_outlast_a_save_a_crash_and_a_second_start(tmp_path):
    told, pictures = [], list(walk(70, range(40, 60)))
    with (
        mediamtx(tmp_path, "hunter2") as url,
        publishing(url, 320, 240, fps=10, pictures=pictures),
        webhook(lambda body: told.append(body) or (200, {})) as phone,
    ):
        sources = [
            f"{name}={url.replace('//', f'//viewer:{word}@')}"
            for name, word in [("gate", "hunter2"), ("bad", "hunter3")]
        ]
        with up(tmp_path, *sources, "--to", f"{phone}?a=hunter4", f"{phone}/second") as running:
            fleet = load_fleet(tmp_path / "the state/fleet.toml")
            with pytest.raises(RefusedError):
                Connection(MqttSettings(url=fleet.mqtt.url), "stranger")
            eventually(lambda: sum("gate" in body["title"] for body in told) >= 2, 300)
            eventually(lambda: any("bad: " in line and "401" in line for line in running.log().splitlines()))
            with Survey(fleet.mqtt, ["gate"]) as survey:
                fleet.path.write_text(fleet.path.read_text() + ZONE.format("gate"))
                eventually(lambda: has_in_force(survey, "gate", ["road"]), 90)
            hub, killed = child(running, " hub "), [child(running, word) for word in ("bad.toml", "mosquitto")]
            for pid in killed:
                os.kill(pid, signal.SIGKILL)
            eventually(lambda: len(set(children_of(running.process.pid)) - set(killed)) == 5)
            assert child(running, " hub ") == hub
            children = children_of(running.process.pid)
            pages = [ask(running.url, path).content for path in ("/api/cameras", "/api/cameras/gate", "/api/alerts")]
            own_title = Path(f"/proc/{running.process.pid}/cmdline").read_text()
            threads = list(Path(f"/proc/{running.process.pid}/task").iterdir())
            assert len(threads) == 1  # or its forks could inherit a held lock
            assert "hunter" not in f"{own_title} {children} {pages} {running.log()} {fleet.path.read_text()}"
            running.process.send_signal(signal.SIGINT)
            assert running.process.wait() == 0
            assert not any(map(is_alive, children))
            assert "in time" not in running.log()
        with up(tmp_path, sources[0]) as running, Survey(load_fleet(fleet.path).mqtt, ["gate", "bad"]) as survey:
            assert ask(running.url, "/api/alerts").json
            eventually(lambda: survey.views["gate"].online and has_in_force(survey, "gate", ["road"]), 90)
            assert survey.views["bad"].availability is None
            fleet.path.write_text(f'{fleet.path.read_text()}\n[devices.added.source]\nurl = "/dev/video250"\n')
            eventually(lambda: "added: connected to" in running.log(), 90)
            children = children_of(running.process.pid)
            running.process.kill()
            eventually(lambda: not any(map(is_alive, children)))


@pytest.mark.slow
def test_a_fleet_file_runs_on_its_own_broker_and_follows_its_devices(tmp_path):
    write_video(tmp_path / "yard.mkv", walk(10, ()))
    with mosquitto(tmp_path) as broker, Subscriber(broker) as subscriber:
        text = f'[mqtt]\nurl = "{broker.url}"\n[devices.spare]\n[devices.yard.source]\nurl = "yard.mkv"\n'
        (fleet := tmp_path / "cameras.toml").write_text(text)
        with up(tmp_path, fleet) as running:
            eventually(lambda: any(health["frames"] for health in subscriber.json("health")), 300)
            assert subscriber.json("health")[-1]["source"]["fps"] == 5
            assert (child(running, "mosquitto"), child(running, "spare"), fleet.read_text()) == (None, None, text)
            fleet.write_text("[devices")
            eventually(lambda: "the cameras go on as they were" in running.log())
            fleet.write_text(text.replace("devices.yard", "devices.field"))
            eventually(lambda: child(running, "field.toml") and not child(running, "yard.toml"))


def test_a_camera_that_is_online_elsewhere_is_refused(tmp_path):
    with mosquitto(tmp_path) as broker, Subscriber(broker) as subscriber:
        subscriber.publish("farwatch/yard/availability", "online", retain=True)
        (tmp_path / "a.toml").write_text(f'mqtt.url = "{broker.url}"\ndevices.yard.source.url = "yard.mkv"\n')
        with farwatch("up", tmp_path / "a.toml", "--state-dir", tmp_path / "state", stderr=subprocess.PIPE) as process:
            assert f"already online at {broker.url}: yard" in process.stderr.read()
            assert process.wait() == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.toml /dev/video9", "not both"),
        ("/dev/video9 " * 65, "at most 64"),
        ("--to json://a.test", "Missing argument"),
    ],
    ids=["mixed", "many", "none"],
)
def test_bad_usage_is_refused_before_anything_is_written(tmp_path, capsys, arguments, cause):
    assert main(["up", *arguments.split(), "--state-dir", str(tmp_path / "state")]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "state").exists()
