"""Carries out an operator's signed requests: `fleet logs`, `why` and `restart`."""

import time
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import TypeVar

from pydantic_core import to_json

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.config.remote import redactor
from farwatch.edge.daemon.health import HealthHistory
from farwatch.edge.daemon.near_misses import NearMissRing
from farwatch.edge.fleet.requests import Request, SignedRequests
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Step
from farwatch.edge.privacy.privacy import Privacy
from farwatch.edge.protocol.commands import MAX_ANSWER_BYTES, LogAnswer, WhyAnswer
from farwatch.edge.protocol.payload import Payload
from farwatch.edge.system import logbook
from farwatch.edge.system.threads import JobQueue

Item = TypeVar("Item")

_RESTART_PATIENCE_S = 5.0  # for the answer to leave first
_SMALL_SHARE = MAX_ANSWER_BYTES // 8


class AnswerService:
    """Belongs to the frame loop. Answers are made on a thread of their own."""

    def __init__(
        self, device: DeviceConfig, privacy: Privacy, healths: HealthHistory, public_keys: Callable[[], Collection[str]]
    ) -> None:
        self.requests = SignedRequests(public_keys)
        self._privacy, self._public_keys, self._jobs = privacy, public_keys, JobQueue("answers")
        self._healths, self._misses = healths, NearMissRing(self._jobs)
        self._began, self._masked, self._has_pictures = time.monotonic(), privacy.keys, device.config.evidence.pictures
        self._restart: Request | None = None

    @property
    def restart_is_due(self) -> bool:
        request = self._restart
        if request is None:
            return False
        return request.delivered.is_set() or time.monotonic() > request.received + _RESTART_PATIENCE_S

    def see(self, step: Step, frame: Frame) -> None:
        if self._public_keys():  # or nobody could ask
            self._misses.add(step.rejections, self._privacy.masked(frame) if self._has_pictures else None)

    def protect(self, device: DeviceConfig) -> None:
        """Call this when the privacy zones or the config may have changed."""
        keys, has_pictures = self._privacy.keys, device.config.evidence.pictures
        if not keys <= self._masked or has_pictures < self._has_pictures:
            self._misses.clear()
        self._masked, self._has_pictures = keys, has_pictures

    def tend(self, device: DeviceConfig, *, knows_zones: bool) -> None:
        """`knows_zones` says that no config waits to be read, which might bring a privacy zone."""
        for request in self.requests.take():
            if request.document.action == "restart":
                request.answer(Payload())
                self._restart = request
            elif request.document.action == "logs":
                self._jobs.put(partial(self._tell_log, request, device))
            elif knows_zones:
                self._jobs.put(partial(self._tell_why, request, device, self._masked))
            else:
                request.answer(Payload(), may_leave=lambda: False)

    def _tell_log(self, request: Request, device: DeviceConfig) -> None:
        lines = map(redactor(device.config), reversed(logbook.read(device.state_dir)[-request.document.lines :]))
        request.answer(LogAnswer(lines=_fitting(lines, MAX_ANSWER_BYTES - 100)[::-1]))

    def _tell_why(self, request: Request, device: DeviceConfig, masked: frozenset[str]) -> None:
        around_s, redact = request.document.around_s, redactor(device.config)
        at, now = request.received - request.document.ago_s, time.monotonic()
        health, changes = self._healths.around(at, around_s)
        first, last = (
            time.strftime(logbook.TIME_FORMAT, time.gmtime(max(0, time.time() + at - now + shift_s)))
            for shift_s in (-around_s, around_s + 1)
        )
        lines = (redact(line) for line in logbook.read(device.state_dir) if first <= line < last)
        misses = self._misses.around(at, around_s)
        told = _fitting(misses, 5 * _SMALL_SHARE)
        changes.sort(key=lambda change: abs(change.offset_s))
        answer = WhyAnswer(
            uptime_s=round(now - self._began, 1),
            health=health,
            changes=sorted(_fitting(changes, _SMALL_SHARE), key=lambda change: change.offset_s),
            near_misses=sorted(told, key=lambda miss: miss.offset_s),
            left_out=len(misses) - len(told),
            remembers_s=round(now - self._misses.since, 1),
            log=_fitting(lines, _SMALL_SHARE),
        )
        had_pictures = device.config.evidence.pictures
        request.answer(answer, may_leave=lambda: self._privacy.keys <= masked and had_pictures <= self._has_pictures)


def _fitting(items: Iterable[Item], room: int) -> list[Item]:
    """As many of the first as fit so many bytes of JSON."""
    kept = []
    for item in items:
        if (room := room - len(to_json(item)) - 1) < 0:
            break
        kept.append(item)
    return kept
