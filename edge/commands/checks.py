"""The checks behind `farwatch check`. Each says what it found and, where that is wrong, what to change."""

import contextlib
import math
import os
import signal
import statistics
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from farwatch.edge.commands.card_login import exposed_secrets
from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.config.site import SiteSettings
from farwatch.edge.config.zones import Zone
from farwatch.edge.delivery.broker import BrokerError, Connection, Received
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.uplink import Uplink, make_test_event
from farwatch.edge.detector.precompile import precompile
from farwatch.edge.errors import FarwatchError
from farwatch.edge.events.place import Locator
from farwatch.edge.evidence.store import EvidenceStore
from farwatch.edge.fleet.good_config import GoodConfig, stored_privacy
from farwatch.edge.pipeline import Pipeline
from farwatch.edge.privacy.file import PrivacyFile
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import MarkedEvent
from farwatch.edge.sources.capture import Capture
from farwatch.edge.system import board, state
from farwatch.edge.system.clock import WallClock

_HEADROOM = 0.8  # of the sustained rate: events, pictures and a hot day need the rest
_TEST_WAIT_S = 10.0
_PERSON_M, _PERSON_PX = 1.7, 10


class Finding(NamedTuple):
    check: str
    result: Literal["ok", "warning", "failed"]
    detail: str


def check_zones(zones: Mapping[str, Zone]) -> Iterator[Finding]:
    for name, zone in zones.items():
        if zone.privacy and zone.schedule:
            detail = f"{name!r} is a privacy zone, so it holds at all hours, whatever its schedule: remove the schedule"
            yield Finding("zones", "warning", detail)


def check_board(device: DeviceConfig) -> Iterator[Finding]:
    folder = device.state_dir
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.access(path, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        yield Finding("state", "failed", f"{folder} cannot be written: use sudo, or change device.state_dir")
    elif os.statvfs(nearest).f_bavail == 0:
        yield Finding("state", "failed", f"the disk that holds {folder} is full")
    else:
        warning = state.volatility(folder)
        yield Finding("state", "warning" if warning else "ok", warning or f"{folder} is on a disk")
    for path in exposed_secrets(device.card) if device.card else ():
        fix = "run `sudo farwatch install`, or move it off the card as the manual's page on the service says"
        yield Finding("login", "warning", f"every user of this board can read {path}: {fix}")
    if WallClock(trust_unsynchronised=device.config.device.trust_clock).now().trusted:
        yield Finding("clock", "ok", "set")
    else:
        fix = "run `timedatectl set-ntp true`, or with a battery-backed clock set device.trust_clock"
        yield Finding(
            "clock", "warning", f"not synchronised, so times are marked untrusted and schedules ignored: {fix}"
        )
    if board.undervoltage():
        yield Finding("power", "warning", "undervoltage: use a stronger supply, or a shorter cable")
    if (temperature := board.temperature_c()) is not None:
        hot = temperature >= board.HOT_C
        yield Finding("heat", "warning" if hot else "ok", f"{temperature} °C" + hot * ": cool it, or lower source.fps")


def check_camera(device: DeviceConfig, seconds: float) -> Iterator[Finding]:
    if device.source.kind not in ("footage", "network") and (pid := state.holder(device.state_dir)):
        yield Finding("camera", "warning", f"not opened, since farwatch (process {pid}) holds it: stop that to measure")
        return
    pipeline = Pipeline(device.config)
    precompile(device.config.detector)
    capture = Capture(device.source)
    costs_s: list[float] = []
    shown: dict[str, object] = {}
    deadline = time.monotonic() + 3 * device.source.timeout_s
    while time.monotonic() < deadline and not (capture.fault or capture.ended):
        if captured := capture.take(0.1):
            shown = capture.in_force() if "size" not in shown else shown
            pipeline.fps, began = captured.fps, time.monotonic()
            pipeline.process(captured.frame)
            costs_s.append(time.monotonic() - began)
            frame_size = captured.frame.width, captured.frame.height
            if len(costs_s) == 1:
                deadline = time.monotonic() + seconds
    capture.stop(3)
    if capture.fault or not costs_s:
        yield Finding("camera", "failed", capture.fault or "it sends no frames")
        return
    yield Finding("camera", "ok", ", ".join(f"{name} {value}" for name, value in shown.items()))
    yield _speed(1 / statistics.median(costs_s[len(costs_s) // 2 :]), pipeline.fps if capture.is_live else 0)
    if isinstance(device.config.site, SiteSettings):
        yield _site(device.config.site, *frame_size)


def _site(site: SiteSettings, width: int, height: int) -> Finding:
    locator = Locator(site, width, height)
    if (geometry := locator.geometry) is None:
        return Finding("site", "failed", str(locator.fault))
    detail = (
        f"heading {math.degrees(geometry.aim.bearing) % 360:.2f}°, tilt {math.degrees(geometry.aim.elevation):.2f}°"
    )
    if geometry.misses_px:
        detail += f", which fit {len(geometry.misses_px)} landmarks to within {max(geometry.misses_px):.1f} pixels"
    if reach_m := geometry.reach_m(_PERSON_M, _PERSON_PX):
        detail += f"; a person ({_PERSON_M} m) is still {_PERSON_PX} pixels tall at {reach_m:.0f} m"
        if reach_m > geometry.horizon_m:
            detail += f", but the horizon is at {geometry.horizon_m:.0f} m"
    else:
        detail += f"; from this height a person ({_PERSON_M} m) is nowhere {_PERSON_PX} pixels tall"
    if geometry.range_m(complex(width / 2, height)) is None:
        return Finding("site", "warning", f"{detail}; no ground is in view, so events have only a bearing")
    return Finding("site", "ok", detail)


def _speed(sustained_fps: float, camera_fps: float) -> Finding:
    detail = f"this board sustains {sustained_fps:.1f} frames/s"
    if camera_fps <= _HEADROOM * sustained_fps:
        return Finding("speed", "ok", detail)
    advice = max(0.1, math.floor(10 * _HEADROOM * sustained_fps) / 10)
    fix = f"set source.fps = {advice:g}, raise detector.threads, or lower source.size"
    return Finding("speed", "warning", f"{detail}, and the camera gives {camera_fps:.1f}: {fix}")


def check_broker(good: GoodConfig, *, send_test: bool) -> Iterator[Finding]:
    device, mqtt = good.device, good.device.config.mqtt
    if mqtt is None:
        yield Finding("broker", "failed" if send_test else "warning", "none: set mqtt.url, or events are only printed")
        return
    heard_test = threading.Event()

    def listen(message: Received) -> None:
        with contextlib.suppress(ValueError):
            if MarkedEvent.model_validate_json(message.payload).test:
                heard_test.set()

    try:
        with Connection(mqtt, f"farwatch-{device.id}-check", on_message=listen) as connection:
            if connection.reports_refusals:
                yield Finding("broker", "ok", f"{connection.name} accepts the login")
            else:
                caveat = "but on MQTT 3.1.1 an event that its ACL denies is lost without a word"
                yield Finding("broker", "warning", f"{connection.name} accepts the login, {caveat}")
            if send_test and (pid := state.holder(device.state_dir)):
                yield _test_through_daemon(device, pid, connection, heard_test)
            elif send_test:
                mqtt = mqtt.with_password_read()  # a systemd credential is root's alone
                with state.as_owner(device.state_dir):
                    finding = _test_through_outbox(good, mqtt)
                yield finding
    except FarwatchError as error:
        yield Finding("broker", "failed", str(error))


def _test_through_daemon(
    device: DeviceConfig, pid: int, connection: Connection, heard_test: threading.Event
) -> Finding:
    topic = topics.topic(device.id, topics.EVENT)
    with contextlib.suppress(BrokerError):  # a device's login need not be allowed to read
        connection.confirm(connection.subscribe(topic), topic)
    os.kill(pid, signal.SIGUSR1)
    if heard_test.wait(_TEST_WAIT_S):
        return Finding("test", "ok", f"the running daemon sent a marked event, and it came back on {topic}")
    causes = "this login may not read it, or the daemon could not send it, in which case its log says why"
    return Finding("test", "failed", f"the marked event did not come back on {topic}: {causes}")


def _test_through_outbox(good: GoodConfig, mqtt: MqttSettings) -> Finding:
    device = good.device
    state.claim(device.state_dir)
    store = EvidenceStore(device.state_dir, device.config)
    outbox = Outbox(device.state_dir, device.config.outbox, store)
    zones = PrivacyFile(device.state_dir).recall(stored_privacy(good)).keys
    uplink = Uplink(device.config, mqtt, device.id, outbox, zones=lambda: zones)
    now = WallClock(trust_unsynchronised=device.config.device.trust_clock).now()
    events, pictures = make_test_event(device.id, now, zones)
    uplink.send(events, [], pictures)
    uplink.drain(_TEST_WAIT_S, lambda: not uplink.problems, longest_s=_TEST_WAIT_S)
    uplink.drain(0.5, lambda: uplink.connected, longest_s=0.5)
    waiting, problems = uplink.waiting, uplink.problems
    uplink.close()
    store.close()
    outbox.close()
    if waiting or problems:
        return Finding("test", "failed", "; ".join(problems) or f"{waiting} messages still wait in the outbox")
    return Finding("test", "ok", "the broker acknowledged a marked event and its picture, sent through the outbox")
