import itertools
import socket
import threading
import time
import urllib.request
from types import SimpleNamespace

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

from farwatch.edge.config.device import load_device
from farwatch.edge.config.tables import HookSettings
from farwatch.edge.daemon import loop as daemon
from farwatch.edge.daemon import watch
from farwatch.edge.daemon.hook import Hook
from farwatch.edge.sources import capture
from farwatch.edge.system import clock
from farwatch.tools.bench.loopback import HOST, MjpegCamera, free_port
from farwatch.tools.synthetic.walk import walk
from support.broker import Subscriber, eventually, mosquitto
from support.cameras import jpeg, paced
from support.daemon import running, write_config
from support.link import Link
from support.video import write_video

PLAYING = {"realtime": True, "loop": True}


@pytest.fixture(autouse=True)
def quick_chores(monkeypatch):
    monkeypatch.setattr(daemon, "_CHORES_EVERY_S", 0.02)


@pytest.fixture
def quiet(tmp_path):
    return write_video(tmp_path / "quiet.mkv", walk(50, range(0), (128, 96)), fps=100)


@pytest.fixture
def systemd(tmp_path, monkeypatch):
    """Returns a function that gives what the service has said since the last call."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0{tmp_path.name}-{time.monotonic_ns()}")
        listener.settimeout(0.3)
        monkeypatch.setenv("NOTIFY_SOCKET", listener.getsockname().decode().replace("\0", "@"))
        monkeypatch.setenv("WATCHDOG_USEC", "500000")

        def said():
            try:
                return listener.recv(999).decode()
            except TimeoutError:
                return None

        yield said


def health_when(heard, **wanted):
    def latest():
        return next((health for health in heard.json("health")[-1:] if health.items() >= wanted.items()), None)

    return eventually(latest)


def test_a_missing_camera_is_reported_hooked_and_found_while_the_watchdog_is_fed(tmp_path, broker, heard, systemd):
    port, trace = free_port(), tmp_path / "hook.log"
    hook = {"command": ["sh", "-c", f'echo "$FARWATCH_DEVICE $FARWATCH_REASON" >> {trace}'], "after_s": 0.1}
    config = write_config(tmp_path, f"http://me:hunter2@{HOST}:{port}/", broker.url, hook=hook)
    with running(config):
        assert eventually(systemd) == "READY=1"
        reason = health_when(heard, state="no_signal")["reason"]
        eventually(trace.exists)
        for _ in range(20):
            eventually(lambda: systemd() == "WATCHDOG=1")
        pictures = [jpeg(picture) for picture in walk(50, range(0), (128, 96))]
        with MjpegCamera(lambda: paced(itertools.cycle(pictures), 100), port):
            health = health_when(heard, state="watching")
    with running(config):  # the hook's limit outlasts a restart
        health_when(heard, state="no_signal")
        time.sleep(0.3)
    assert trace.read_text() == f"cam {reason}\n" == f"cam http://{HOST}:{port}: Connection refused\n"
    assert (health["source"]["size"], health["fps"] > 0, health["delay_ms"] > 0) == ([128, 96], True, True)
    assert not any(b"hunter2" in message.payload for message in heard.messages)


def test_the_hooks_limit_outlasts_a_restart_without_a_broker(tmp_path, caplog):
    for _ in range(2):
        Hook("cam", tmp_path / "state").tend(HookSettings(command=[str(tmp_path / "missing")]), 300, "")
    assert caplog.text.count("running the hook") == 1


def test_the_watchdog_is_fed_while_a_reload_compiles(tmp_path, monkeypatch, quiet, systemd):
    config, compiling, done = write_config(tmp_path, quiet, source=PLAYING), threading.Event(), threading.Event()

    def compile_slowly(*_):
        with global_compiler_lock:
            compiling.set()
            done.wait(60)

    with running(config) as service:
        monkeypatch.setattr(daemon, "precompile", compile_slowly)
        service.reload(lambda: load_device(config))
        assert compiling.wait(30)
        eventually(lambda: systemd() == "STATUS=watching")
        eventually(lambda: systemd() == "WATCHDOG=1")
        done.set()


@pytest.mark.parametrize("hung", ["detector", "driver"])
def test_a_hang_starves_the_watchdog(tmp_path, monkeypatch, quiet, systemd, hung):
    mended = threading.Event()
    if hung == "driver":
        monkeypatch.setattr(watch, "_STUCK_AFTER_S", -8)
        monkeypatch.setattr(capture, "open_source", lambda _: mended.wait(60) and None)
    else:
        monkeypatch.setattr(watch.Watch, "advance", lambda self, timeout_s: mended.wait(60) and None)
    source = "/dev/video250" if hung == "driver" else quiet
    with running(write_config(tmp_path, source, source={"timeout_s": 0.1})):
        eventually(lambda: systemd() == "READY=1")
        eventually(lambda: systemd() is None)
        mended.set()


def test_a_reload_keeps_the_scene_and_the_connection_and_a_bad_one_changes_nothing(tmp_path, broker, heard, quiet):
    def reload(**tables):
        config = write_config(tmp_path, quiet, broker.url, **{"source": PLAYING} | tables)
        count = len(heard.json("health"))
        service.reload(lambda: load_device(config))
        return eventually(lambda: heard.json("health")[count:])[0]

    port = free_port()
    with running(write_config(tmp_path, quiet, broker.url, source=PLAYING)) as service:
        health_when(heard, state="watching")
        for tables, cause in [
            ({"detector": {"treshold": 1}}, "unknown key"),
            ({"source": {"url": "missing.mkv"}}, "no such file"),
            ({"mqtt": {"username": "me", "password_file": "missing"}}, "cannot read the password"),
            ({"metrics": {"port": broker.port}}, "cannot listen"),
            ({"events": {"model": quiet.name}}, "quiet.mkv: this model is damaged"),
            ({"device": {"id": "other"}}, "needs a restart"),
        ]:
            assert cause in reload(**tables)["problems"][0]
        health = reload(detector={"threshold": 0.6}, metrics={"port": port})
        assert (health["state"], health["problems"], heard.payloads("availability")) == ("watching", [], [b"online"])
        page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{HOST}:{port}/metrics").read()
        assert b'farwatch_state{state="watching"} 1.0' in page

        with mosquitto(tmp_path) as other, Subscriber(other) as heard_there:
            config = write_config(
                tmp_path, quiet, other.url, source=PLAYING | {"rotation": 90}, health={"interval_s": 1}
            )
            service.reload(lambda: load_device(config))
            eventually(lambda: [96, 128] in (health["source"].get("size") for health in heard_there.json("health")))
        assert heard.payloads("availability")[-1] == b"offline"


def test_health_says_when_the_budget_of_looks_is_spent(tmp_path, broker, heard):
    random, pictures = np.random.default_rng(0), [*walk(80, range(0))]
    for picture in pictures[60:]:
        picture[random.integers(240, size=400), random.integers(320, size=400)] = 255
        picture[1:] |= picture[:-1] * (picture[:-1] == 255)
    storm = write_video(tmp_path / "storm.mkv", pictures, fps=50)
    with running(write_config(tmp_path, storm, broker.url, source=PLAYING)):
        assert health_when(heard, look_budget_spent=True)["skipped_looks"] > 0
    assert not heard.json("health")[0]["look_budget_spent"]


def test_a_clock_at_1970_that_then_jumps_changes_only_the_labels(tmp_path, broker, heard, monkeypatch):
    error_s = [time.time()]
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=time.monotonic, time=lambda: time.time() - error_s[0]))
    monkeypatch.setattr(clock, "kernel_is_synchronised", lambda: error_s[0] == 0)
    video = write_video(tmp_path / "a.mkv", walk(120, range(65, 115)), fps=50)
    with running(write_config(tmp_path, video, broker.url, source={"realtime": True})):
        eventually(lambda: heard.json("event"))
        error_s[0] = 0
        eventually(lambda: heard.json("event")[-1]["type"] == "end")
    start, *_, end = heard.json("event")
    assert (start["time"][:4], start["time_trusted"], end["time"] > "2026", end["time_trusted"]) == (
        "1970",
        False,
        True,
        True,
    )
    assert (start["event"], end["seq"], end["duration_s"] < 3) == (end["event"], len(heard.json("event")), True)


def test_an_idle_device_writes_nothing(tmp_path, broker, heard, quiet):
    def files():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "state").rglob("*")}

    with running(write_config(tmp_path, quiet, broker.url, source=PLAYING, health={"interval_s": 1})):
        eventually(lambda: heard.json("health"))
        before = files()
        eventually(
            lambda: heard.json("health")[-1]["uptime_s"] >= 1 and heard.json("health")[-1]["state"] == "watching"
        )
        assert files() == before != {}


@pytest.mark.slow
def test_an_idle_device_uses_under_30_mb_a_month(tmp_path, broker, heard, quiet):
    defaults = load_device(write_config(tmp_path, quiet, broker.url)).config
    faster = defaults.mqtt.keepalive_s / 2
    timers = {"mqtt": {"keepalive_s": 2}, "health": {"interval_s": defaults.health.interval_s / faster}}
    with Link(broker) as link, running(write_config(tmp_path, quiet, link.url, source=PLAYING, **timers)):
        health_when(heard, state="watching")
        time.sleep(0.5)
        link.chunks.clear()
        began = time.monotonic()
        time.sleep(20)
        chunks, seconds = np.array(link.chunks), time.monotonic() - began
    headers = 2 * 72 + 29  # TCP over IPv6 for the packet and for its own ACK, and a TLS record
    month_mb = (chunks + headers).sum() / (seconds * faster) * 31 * 86400 / 1e6
    print(f"{month_mb:.1f} MB a month")
    assert 1 < month_mb < 30
