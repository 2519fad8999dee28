import contextlib
import gc
import itertools
import os
import socket
import threading
import time
import urllib.request
import weakref
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from numba.core.compiler_lock import global_compiler_lock

from farwatch.edge.config.device import load_device
from farwatch.edge.config.tables import HookSettings
from farwatch.edge.daemon import loop as daemon
from farwatch.edge.daemon import watch
from farwatch.edge.daemon.frames import FrameLoop
from farwatch.edge.daemon.hook import Hook
from farwatch.edge.protocol.documents import public_key_of
from farwatch.edge.sources import capture
from farwatch.edge.system import clock
from farwatch.edge.system.watchdog import Watchdog
from farwatch.tools.bench.loopback import HOST, MjpegCamera, free_port
from farwatch.tools.synthetic.walk import walk
from support.broker import Subscriber, eventually, mosquitto
from support.cameras import jpeg, paced, play_in_step
from support.daemon import running, write_config
from support.fleet import signed
from support.link import Link
from support.video import write_video

KEY = Ed25519PrivateKey.generate()
PLAYING = {"realtime": True, "loop": True}


@pytest.fixture(autouse=True)
def quick_chores(monkeypatch):
    monkeypatch.setattr(daemon, "_CHORES_EVERY_S", 0.02)


@pytest.fixture
def quiet(tmp_path):
    return write_video(tmp_path / "quiet.mkv", walk(50, range(0), (128, 96)), fps=100)


@pytest.fixture
def systemd(tmp_path, monkeypatch):
    """Returns a function that gives the next thing that the service has said, or None."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0{tmp_path.name}-{time.monotonic_ns()}")
        listener.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", listener.getsockname().decode().replace("\0", "@"))
        monkeypatch.setenv("WATCHDOG_USEC", "500000")  # so it is fed every 50 ms
        said, send = deque(), Watchdog._send

        def send_and_read(*arguments):
            """At once, since the socket may hold only ten, and the service drops what does not fit."""
            send(*arguments)
            with contextlib.suppress(BlockingIOError):
                said.append(listener.recv(999).decode())

        monkeypatch.setattr(Watchdog, "_send", send_and_read)
        yield lambda: said.popleft() if said else None


def await_calls(monkeypatch, owner, name, count):
    calls, original = [], getattr(owner, name)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, lambda *arguments: calls.append(1) or original(*arguments))
        eventually(lambda: len(calls) >= count)


def health_when(heard, **wanted):
    def latest():
        return next((health for health in heard.json("health")[-1:] if health.items() >= wanted.items()), None)

    return eventually(latest)


def test_a_missing_camera_is_reported_hooked_and_found_while_the_watchdog_is_fed(
    tmp_path, broker, heard, systemd, monkeypatch
):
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
    with running(config) as service:  # the hook's limit outlasts a restart
        eventually(lambda: service._frames.watch.outage_s > hook["after_s"])
        await_calls(monkeypatch, Hook, "tend", 2)
        assert service._hook._child is None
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


@pytest.mark.parametrize("hung", ["detector", "driver", "control"])
def test_a_hang_starves_the_watchdog_for_as_long_as_it_lasts(tmp_path, monkeypatch, systemd, hung):
    owner, name = {"detector": (FrameLoop, "_score"), "driver": (capture, "open_source"), "control": (Hook, "tend")}[
        hung
    ]
    hanging, mended, original = threading.Event(), threading.Event(), getattr(owner, name)

    def hang(*arguments):
        hanging.set()
        mended.wait(60)
        return original(*arguments)

    def await_five_feeding_times():
        if hung == "detector":
            await_calls(monkeypatch, Hook, "tend", 15)
        else:
            await_calls(monkeypatch, FrameLoop, "turn", 4)

    with running(write_config(tmp_path, "/dev/video250", source={"timeout_s": 0.1})):
        eventually(lambda: systemd() == "WATCHDOG=1")
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, hang)
            assert hanging.wait(30)
            patch.setattr(watch, "_STUCK_AFTER_S", -99 if hung == "driver" else 60)
            patch.setattr(daemon, "_CONTROL_STUCK_S", 0 if hung == "control" else 60)
            await_five_feeding_times()
            list(iter(systemd, None))
            await_five_feeding_times()
            said = list(iter(systemd, None))
        mended.set()
        assert "WATCHDOG=1" not in said
        eventually(lambda: systemd() == "WATCHDOG=1")


@pytest.mark.slow
def test_a_card_that_takes_2_s_a_sync_costs_no_frame(tmp_path, broker, heard, monkeypatch):
    synced_by, sync = [], os.fsync

    def slow_sync(descriptor):
        synced_by.append(threading.current_thread().name)
        time.sleep(2)
        sync(descriptor)

    play_in_step(monkeypatch, patience_s=1)  # enough for a busy machine, and too little for a sync
    video = write_video(tmp_path / "quiet.mkv", walk(50, range(0), (128, 96)), fps=3)
    tables = {"fleet": {"public_keys": [public_key_of(KEY)]}, "commands": {"allow_disarm": True}}
    with running(write_config(tmp_path, video, broker.url, source=PLAYING, **tables)) as service:
        eventually(lambda: service.status.frames > 2 and heard.json("reported"), 120)
        dropped = service._frames.watch.capture.dropped  # while the kernels were loaded
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", slow_sync)
            heard.publish("farwatch/cam/config/desired", signed(KEY, 1, {"events": {"lost_s": 1}}), retain=True)
            heard.publish("farwatch/cam/command/arm", '{"id": "a", "expires": "2099-01-01T00:00:00Z", "armed": false}')
            eventually(lambda: heard.json("reported")[-1]["state"] == "applied", 120)
        assert health_when(heard, armed=False)["dropped_frames"] == service._frames.watch.capture.dropped == dropped
    assert synced_by.count("control") >= 7  # two each to take, start and confirm the config, and one to disarm


def test_a_good_cards_first_boot_reports_no_lost_signal(tmp_path, broker, heard, quiet):
    (card := tmp_path / "card").mkdir()
    identity = f"device.id = 'cam'\nmqtt.url = '{broker.url}'\nfleet.public_keys = ['{public_key_of(KEY)}']"
    (card / "device.toml").write_text(identity)
    (card / "config.json").write_bytes(signed(KEY, 1, {"source": {"url": str(quiet), "loop": True}}))
    (image := tmp_path / "image.toml").write_text("device.state_dir = 'state'\nfleet.card_dir = 'card'")
    with running(image):
        eventually(lambda: "applied" in [report["state"] for report in heard.json("reported")])
        health_when(heard, state="watching")
    assert {health["state"] for health in heard.json("health")} == {"learning", "watching"}


def test_a_change_of_source_frees_the_old_detector_at_once(tmp_path, quiet):
    gc.disable()  # as good as in a running daemon, where a full collection is rare
    try:
        with running(write_config(tmp_path, quiet, source=PLAYING)) as service:
            eventually(lambda: service.status.frames)
            old = weakref.ref(service._frames.watch.pipeline.detector)
            service.reload(lambda: load_device(write_config(tmp_path, quiet, source=PLAYING | {"rotation": 90})))
            eventually(lambda: old() is None)
    finally:
        gc.enable()


def test_a_reload_keeps_the_scene_and_the_connection_and_a_bad_one_changes_nothing(tmp_path, broker, heard, quiet):
    def reload(**tables):
        config = write_config(tmp_path, quiet, broker.url, **{"source": PLAYING} | tables)
        before = heard.json("health")
        service.reload(lambda: load_device(config))
        # Other news, such as the connection, may come first.
        return eventually(
            lambda: [new for new in heard.json("health")[len(before) :] if new["problems"] != before[-1]["problems"]]
        )[0]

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
        port = free_port()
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
        eventually(lambda: heard.payloads("availability")[-1] == b"offline")


def test_health_says_when_the_budget_of_looks_is_spent(tmp_path, broker, heard, monkeypatch):
    random, pictures = np.random.default_rng(0), [*walk(80, range(0))]
    for picture in pictures[60:]:
        picture[random.integers(240, size=400), random.integers(320, size=400)] = 255
        picture[1:] |= picture[:-1] * (picture[:-1] == 255)
    storm = write_video(tmp_path / "storm.mkv", pictures, fps=50)
    play_in_step(monkeypatch, is_held=lambda frame: frame.time > 1 and not heard.payloads("health"))
    with running(write_config(tmp_path, storm, broker.url, source=PLAYING)):
        assert health_when(heard, look_budget_spent=True)["skipped_looks"] > 0
    assert not heard.json("health")[0]["look_budget_spent"]


def test_a_clock_at_1970_that_then_jumps_changes_only_the_labels(tmp_path, broker, heard, monkeypatch):
    error_s = [time.time()]
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=time.monotonic, time=lambda: time.time() - error_s[0]))
    monkeypatch.setattr(clock, "kernel_is_synchronised", lambda: error_s[0] == 0)
    video = write_video(tmp_path / "a.mkv", walk(120, range(65, 115)), fps=50)
    play_in_step(monkeypatch, is_held=lambda frame: frame.time > 114 / 50 and error_s[0])  # the end follows the jump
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


def test_an_idle_device_writes_nothing_once_it_has_stored_its_view(tmp_path, broker, heard):
    def files():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "state").rglob("*")}

    video = write_video(tmp_path / "quiet.mkv", walk(50, range(0), (128, 96)), fps=1)  # played far faster
    with running(write_config(tmp_path, video, broker.url, source={"loop": True}, health={"interval_s": 1})) as service:
        eventually((tmp_path / "state/view.npz").exists)
        eventually(lambda: service._outbox._disk.state.unlabelled_zones is not None)  # a first start's other write
        health_when(heard, state="watching")
        before, since_s, reports = files(), service.status.stream_s, len(heard.json("health"))
        eventually(lambda: service.status.stream_s > since_s + 300 and len(heard.json("health")) > reports + 1)
        assert files() == before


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
