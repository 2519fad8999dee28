"""Follows the cameras' health, and decides which changes are worth a person's attention."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from farwatch.edge.config.tables import HealthSettings
from farwatch.edge.protocol.health import Health
from farwatch.tools.notify.news import RELAY
from farwatch.tools.notify.wording import counted, duration

_LASTS_S = 15.0  # a restart is shorter; with the broker's 90 s to notice a dead link, it is still under 2 minutes
_BROKER_LASTS_S = 60.0
_RECONNECTING_S = 30.0  # the longest that a camera waits before it tries the broker again
_RECOVERIES_S = (30, 30, 90, 270, 810, 1800)  # how long one must hold, by how often the fault has been told
_FORGOTTEN_AFTER_S = 3600.0
_SILENT_INTERVALS, _LEAST_SILENCE_S = 3, 60.0
_MOST_FAULTS = 32  # of one camera
_MOST_NAMED = 10  # in the daily line

_OFFLINE, _SILENT, _BROKER = "offline", "silent", "broker"
_SIGHTLESS = ("blind", "no_signal")
_UNWELL = (_OFFLINE, "disarmed", *_SIGHTLESS)
_STATES_IN_WORDS = {"no_signal": "gets no picture from its camera", "degraded": "is watching, but sees poorly"}


class FaultChange(NamedTuple):
    device: str
    key: str
    has_ended: bool
    title: str
    text: str


@dataclass
class _Fault:
    """Its time adds up, and each relapse makes a recovery take longer to believe. So flapping is told once."""

    text: str
    told: bool = False
    tellings: int = 0
    present_s: float = 0
    absent_s: float = 0

    def advance(self, elapsed_s: float, *, present: bool, lasts_s: float) -> bool:
        """Return whether `told` has changed."""
        was_told = self.told
        self.present_s += elapsed_s * present
        self.absent_s = 0 if present else self.absent_s + elapsed_s
        if self.absent_s >= _RECOVERIES_S[min(self.tellings, len(_RECOVERIES_S) - 1)]:
            self.told, self.present_s = False, 0
        elif self.present_s >= lasts_s and not self.told:
            self.told, self.tellings = True, self.tellings + 1
        return self.told != was_told

    @property
    def is_over(self) -> bool:
        return not self.told and self.absent_s >= (_FORGOTTEN_AFTER_S if self.tellings else _RECOVERIES_S[0])


@dataclass
class _Camera:
    online: bool | None = None
    health: Health | None = None
    interval_s: float = HealthSettings().interval_s
    silent_s: float = 0
    faults: dict[str, _Fault] = field(default_factory=dict)

    def present_faults(self) -> dict[str, str]:
        """Each one's text, by its key."""
        if self.online is False:
            return {_OFFLINE: "The broker has lost it. If it still has power, its alerts wait on its card."}
        # A broker that was killed publishes no wills, so a camera that died meanwhile would stay online for ever.
        if self.silent_s > (longest_s := _SILENT_INTERVALS * self.interval_s + _LEAST_SILENCE_S):
            return {_SILENT: f"Nothing has come from it for {duration(longest_s)}."}
        if (health := self.health) is None:
            return {}
        found = {health.state: health.reason or ""} if health.state in _SIGHTLESS else {}
        problems = [*health.problems, *["undervoltage: its power supply is too weak"] * bool(health.undervoltage)]
        # A count that changes makes no new problem.
        return found | {"problem " + re.sub(r"\d+", "#", text): text for text in problems}

    def can_tell(self, key: str, present: dict[str, str]) -> bool:
        """Whether a fault that is not among those present has really gone."""
        if key == _OFFLINE:
            return self.online is True and _SILENT not in present
        is_heard = self.health is not None and present.keys().isdisjoint((_OFFLINE, _SILENT))
        return is_heard and (key not in _SIGHTLESS or present.keys().isdisjoint(_SIGHTLESS))

    @property
    def state(self) -> str:
        if not self.present_faults().keys().isdisjoint((_OFFLINE, _SILENT)):
            return _OFFLINE
        if self.health is None:
            return "online"
        return self.health.state if self.health.armed or self.health.state in _SIGHTLESS else "disarmed"


class FaultMonitor:
    """One thread at a time may use it."""

    def __init__(self, told: Iterable[tuple[str, str, str]] = ()) -> None:
        """`told` has the device, key and text of each fault that people still believe in."""
        self._cameras: dict[str, _Camera] = {}
        self._broker = _Fault("")
        self._connected_s = 0.0
        for device, key, text in told:
            if device == RELAY:
                self._broker.told = True
            else:
                camera = self._camera(device)
                camera.faults[key] = _Fault(text, told=True, tellings=1)
                camera.silent_s = math.inf if key == _SILENT else camera.silent_s

    @property
    def devices(self) -> list[str]:
        return [device for device, camera in self._cameras.items() if camera.online is not None]

    def hear_availability(self, device: str, *, online: bool) -> None:
        camera = self._camera(device)
        if camera.online is False:
            camera.silent_s = 0
        camera.online = online

    def hear_health(self, device: str, health: Health) -> None:
        camera = self._camera(device)
        if camera.health not in (None, health):  # a retained copy is no sign of life
            camera.silent_s = 0
        camera.health = health

    def hear_interval(self, device: str, interval_s: float) -> None:
        self._camera(device).interval_s = interval_s

    def forget(self, device: str) -> list[str]:
        """Return the keys of its faults."""
        return list(self._cameras.pop(device, _Camera()).faults)

    def advance(self, elapsed_s: float, broker_fault: str | None) -> list[FaultChange]:
        changes = []
        if self._broker.advance(elapsed_s, present=broker_fault is not None, lasts_s=_BROKER_LASTS_S):
            if self._broker.told:
                title, text = (
                    "The relay has lost the broker",
                    f"No alert can reach you until it is back: {broker_fault}",
                )
            else:
                title, text = "Recovered: the relay has the broker again", ""
            changes.append(FaultChange(RELAY, _BROKER, not self._broker.told, title, text))
        self._connected_s = 0 if broker_fault else self._connected_s + elapsed_s
        if not broker_fault:  # or all that is known of the cameras is stale
            for device, camera in self._cameras.items():
                changes += self._advance_camera(device, camera, elapsed_s)
        return changes

    def summary(self, covers: Callable[[str], bool]) -> tuple[str, str]:
        """The title and the text of the daily line."""
        if not self._connected_s:
            return "Daily check: the relay has lost the broker", ""
        cameras = {device: self._cameras[device] for device in sorted(self.devices) if covers(device)}
        unwell = [
            _in_state(device, camera.state) if camera.state in _UNWELL else _troubled(device)
            for device, camera in cameras.items()
            if camera.present_faults() or camera.state == "disarmed"
        ]
        if unwell:
            return f"Daily check: {len(unwell)} of {counted(len(cameras), 'camera')} not well", "; ".join(
                unwell[:_MOST_NAMED]
            )
        if not cameras:
            return "Daily check: no camera has been heard from", ""
        asleep = sum(camera.state == "asleep" for camera in cameras.values())
        doing = f"online, {asleep} of them asleep" if asleep else "online and watching"
        return "Daily check: all is well", f"{counted(len(cameras), 'camera')} {doing}."

    def _camera(self, device: str) -> _Camera:
        return self._cameras.setdefault(device, _Camera())

    def _advance_camera(self, device: str, camera: _Camera, elapsed_s: float) -> list[FaultChange]:
        camera.silent_s += elapsed_s * bool(camera.online)
        present, changes = camera.present_faults(), []
        if _OFFLINE in present and self._connected_s < _RECONNECTING_S:
            return []
        for key, text in present.items():
            if key in camera.faults or len(camera.faults) < _MOST_FAULTS or not key.startswith("problem"):
                camera.faults.setdefault(key, _Fault(text)).text = text
        for key, fault in list(camera.faults.items()):
            if key in present or camera.can_tell(key, present):
                if fault.advance(elapsed_s, present=key in present, lasts_s=_LASTS_S):
                    words = _beginning(device, key, fault) if fault.told else _end(device, key, fault, camera.state)
                    changes.append(FaultChange(device, key, not fault.told, *words))
                if fault.is_over:
                    del camera.faults[key]
        return changes


def _in_state(device: str, state: str) -> str:
    return f"{device} {_STATES_IN_WORDS.get(state, f'is {state}')}"


def _troubled(device: str) -> str:
    return f"{device} has a problem"


def _beginning(device: str, key: str, fault: _Fault) -> tuple[str, str]:
    if key in (_OFFLINE, _SILENT):
        return f"{device} is offline", fault.text
    if key in _SIGHTLESS:
        return _in_state(device, key), f"The reason: {fault.text}" * bool(fault.text)
    return _troubled(device), fault.text


def _end(device: str, key: str, fault: _Fault, state: str) -> tuple[str, str]:
    if key in (_OFFLINE, _SILENT):
        return f"Recovered: {device} is online", f"{_in_state('It', state)}."
    if key in _SIGHTLESS:
        return f"Recovered: {_in_state(device, state)}", ""
    return f"Recovered: a problem of {device} has gone", f"It was: {fault.text}"
