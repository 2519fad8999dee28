"""Send documents in waves, and wait for each device's word."""

import itertools
import logging
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from farwatch.edge.config.remote import signed_model
from farwatch.edge.fleet.probation import AWAITS_SIGNAL, MOST_LEARNING_S, MOST_PREPARING_S
from farwatch.edge.protocol.documents import ConfigDocument, KeysDocument, Signed
from farwatch.edge.protocol.software import FilePurpose, UpgradeDocument, UpgradeProgress
from farwatch.edge.upgrade.exchange import START_S
from farwatch.tools.fleet.feeding import AHEAD_BYTES, Feeder
from farwatch.tools.fleet.file import Fleet
from farwatch.tools.fleet.issuing import DueDocuments
from farwatch.tools.fleet.survey import DeviceView, Survey

log = logging.getLogger(__name__)

_SLACK_S = 30.0
_MOST_GETTING_READY_S = MOST_PREPARING_S + MOST_LEARNING_S
_LOOK_EVERY_S = 0.05
_PROGRESS_EVERY_S = 10.0
_POOR_SIGHT = {"learning": 1, "degraded": 1, "asleep": 2, "blind": 2}  # such a canary would prove less

Result = Literal["confirmed", "offline", "deferred", "failed", "not sent"]


class DeviceOutcome(NamedTuple):
    device: str
    result: Result
    revision: int | None = None
    detail: str | None = None


class Rollout:
    """`planned` holds the views that the documents were made from. `timeout_s` replaces each device's own allowance."""

    def __init__(
        self,
        fleet: Fleet,
        survey: Survey,
        planned: Mapping[str, DeviceView],
        due: DueDocuments,
        timeout_s: float | None,
    ) -> None:
        self._fleet, self._survey, self._planned, self._due, self._timeout_s = fleet, survey, planned, due, timeout_s
        self._documents = due.await_ | due.send
        self._outcomes = {name: DeviceOutcome(name, "failed", None, why) for name, why in due.impossible.items()}
        self._feeder = Feeder(survey.settings, due.contents)

    def staged(self) -> list[DeviceOutcome]:
        """Halt after the first wave with a failure. Devices with no link or no signal get what the others proved."""
        online, offline = self._by_availability()
        states = {name: self._survey.views[name].state for name in online}
        seeing = [name for name in online if states[name] != "no_signal"]
        waves = [[name for name in seeing if name in self._due.await_]]
        waves += _growing_waves(self._fleet, {name: states[name] for name in seeing if name in self._due.send})
        if all(map(self._run_wave, filter(None, waves))):
            self._serve_all([name for name in online if states[name] == "no_signal"], offline)
        return self._final_outcomes()

    def at_once(self) -> list[DeviceOutcome]:
        """For taking something back, which no device's failure should hold up."""
        self._serve_all(*self._by_availability())
        return self._final_outcomes()

    def _serve_all(self, online: list[str], offline: list[str]) -> None:
        self._leave_for(offline)
        for first in range(0, len(online), size := self._fleet.rollout.wave_size):
            self._run_wave(online[first : first + size])

    def _by_availability(self) -> tuple[list[str], list[str]]:
        online = {name for name in self._documents if self._survey.views[name].online}
        return [name for name in self._documents if name in online], [n for n in self._documents if n not in online]

    def _run_wave(self, names: list[str]) -> bool:
        log.info("waiting for %s", listed(names))
        since = dict.fromkeys(self._send(names), said := time.monotonic())
        began = since.copy()
        while since:
            time.sleep(_LOOK_EVERY_S)
            self._survey.check_link()
            now = time.monotonic()
            for name in list(since):
                view, signed = self._survey.views[name], self._documents[name]
                if self._feed(name):
                    since[name] = began[name] = now
                has_time = self._timeout_s is None and now < began[name] + _MOST_GETTING_READY_S
                if has_time and _is_getting_ready(view, signed):
                    since[name] = now
                outcome = _verdict(view, signed) or self._lacks_file(view, signed)
                if outcome is None and now > since[name] + (limit_s := self._timeout_s or _allowance_s(view, signed)):
                    outcome = DeviceOutcome(name, "failed", signed.document.revision, _silence(view, signed, limit_s))
                if outcome:
                    self._outcomes[name] = outcome
                    del since[name]
                    self._feed(name)
            if since and now > said + _PROGRESS_EVERY_S:
                said = now
                log.info("still waiting for %s", listed(list(since)))
        confirmed = sum(outcome.result == "confirmed" for outcome in self._outcomes.values())
        log.info("%d of %d confirmed", confirmed, len(self._documents))
        return all(self._outcomes[name].result == "confirmed" for name in names)

    def _leave_for(self, offline: list[str]) -> None:
        for name in self._send(offline):
            view, signed = self._survey.views[name], self._documents[name]
            self._feed(name)
            self._outcomes[name] = DeviceOutcome(name, "offline", signed.document.revision, _prospect(view, signed))

    def _feed(self, name: str) -> bool:
        """Return whether the device has come further with its files."""
        purpose, sizes = _files_of(signed := self._documents[name])
        return bool(sizes) and self._feeder.feed(name, purpose, _fetching(self._survey.views[name], signed, sizes))

    def _lacks_file(self, view: DeviceView, signed: Signed[Any]) -> DeviceOutcome | None:
        """As after a rollback to a model that neither the device nor the fleet file has any more."""
        if view.report and (_files_of(signed)[1].keys() & view.report.fetching) - self._due.contents.keys():
            return DeviceOutcome(
                view.id, "failed", signed.document.revision, "name its model in the fleet file, and apply"
            )
        return None

    def _send(self, names: list[str]) -> list[str]:
        """Leave out, and so never overwrite, what another operator has sent since the plan was made."""
        going = []
        for name in names:
            view, signed = self._survey.views[name], self._documents[name]
            if name in self._due.send and _held(view, signed) != _held(self._planned[name], signed):
                self._outcomes[name] = _lost(view, signed)
            else:
                going.append(name)
        new = {name: self._due.send[name] for name in going if name in self._due.send}
        for name, (purpose, sizes) in zip(new, map(_files_of, new.values()), strict=True):
            if sizes:  # or the device could spend its tries on spoilt pieces from before, ahead of the good ones
                self._feeder.feed(name, purpose, {})
        self._survey.send(list(new.values()))
        return going

    def _final_outcomes(self) -> list[DeviceOutcome]:
        """Another operator may have overtaken an earlier wave, or replaced what waits for an offline device."""
        self._feeder.close()
        self._survey.settle()
        for name, signed in self._documents.items():
            view, outcome = self._survey.views[name], self._outcomes.get(name)
            if outcome is None:
                self._outcomes[name] = DeviceOutcome(name, "not sent", None, "the rollout was halted")
            elif outcome.result != "failed":
                replaced = outcome.result == "offline" and _held(view, signed) != signed
                self._outcomes[name] = _verdict(view, signed) or (_lost(view, signed) if replaced else outcome)
        return [self._outcomes[name] for name in self._fleet.devices if name in self._outcomes]


def listed(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _growing_waves(fleet: Fleet, states: Mapping[str, str | None]) -> Iterator[list[str]]:
    """The canaries, then waves that double. One device of each kind comes before a second of any."""
    seen, rank = Counter[object](), {}
    for name in sorted(states, key=lambda name: _POOR_SIGHT.get(states[name] or "", 0)):
        kind = fleet.devices[name].board, fleet.devices[name].groups
        rank[name] = seen[kind], _POOR_SIGHT.get(states[name] or "", 0)
        seen[kind] += 1
    wave = [name for name in fleet.rollout.canaries if name in rank]
    others = iter(sorted(set(states) - set(wave), key=lambda name: (rank[name], name)))
    wave = wave or list(itertools.islice(others, 1))
    while wave:
        yield wave
        wave = list(itertools.islice(others, min(2 * len(wave), fleet.rollout.wave_size)))


def _verdict(view: DeviceView, signed: Signed[Any]) -> DeviceOutcome | None:
    """None while the device has not decided."""
    if (report := view.report) is None:
        return None
    document: ConfigDocument | KeysDocument | UpgradeDocument = signed.document
    revision = document.revision
    if isinstance(document, UpgradeDocument):
        return _verdict_on_upgrade(view, signed)
    if isinstance(document, KeysDocument):
        highest, refused = report.keys_revision, report.keys_refused
        confirmed = highest == revision and set(report.public_keys) == set(document.public_keys)
    else:
        highest, refused, ours = report.highest_revision, report.refused, (revision, document.hash)
        if report.trial and (report.trial.revision, report.trial.hash) == ours:
            awaits_signal = report.trial.reason == AWAITS_SIGNAL and view.state == "no_signal"
            return DeviceOutcome(view.id, "deferred", revision, AWAITS_SIGNAL) if awaits_signal else None
        if report.failed and (report.failed.revision, report.failed.hash) == ours:
            return DeviceOutcome(view.id, "failed", revision, f"rolled back: {report.failed.reason}")
        confirmed = (report.revision, report.hash) == ours
    if confirmed:
        return DeviceOutcome(view.id, "confirmed", revision)
    if highest >= revision:
        return _lost(view, signed)
    if refused and refused.digest == signed.digest:
        return DeviceOutcome(view.id, "failed", revision, f"refused: {refused.reason}")
    return None


def _verdict_on_upgrade(view: DeviceView, signed: Signed[UpgradeDocument]) -> DeviceOutcome | None:
    revision = signed.document.revision
    if view.upgrade != signed:
        return _lost(view, signed) if view.upgrade and view.upgrade.document.revision >= revision else None
    match progress := view.progress:
        case UpgradeProgress(phase="confirmed", unwatched_s=seconds):
            return DeviceOutcome(
                view.id, "confirmed", revision, None if seconds is None else f"{seconds:g} s unwatched"
            )
        case UpgradeProgress(phase="failed" | "refused"):
            what = "refused" if progress.phase == "refused" else "it keeps the old version"
            return DeviceOutcome(view.id, "failed", revision, f"{what}: {progress.reason}")
    return None


def _files_of(signed: Signed[Any]) -> tuple[FilePurpose, dict[str, int]]:
    """Their sizes, by SHA-256."""
    if isinstance(signed.document, ConfigDocument):
        return "model", dict(filter(None, [signed_model(signed.document.config)]))
    packages = signed.document.packages if isinstance(signed.document, UpgradeDocument) else ()
    return "upgrade", {package.wheel.sha256: package.wheel.size for package in packages if package.wheel}


def _fetching(view: DeviceView, signed: Signed[Any], names: Collection[str]) -> dict[str, int]:
    """Until the device has spoken, it is taken to lack them all."""
    if isinstance(signed.document, UpgradeDocument):
        has_spoken = view.upgrade == signed and view.progress is not None
    else:
        has_spoken = view.highest_revision >= signed.document.revision or _verdict(view, signed) is not None
    if view.report and has_spoken:
        return {name: have for name, have in view.report.fetching.items() if name in names}
    return dict.fromkeys(names, 0)


def _prospect(view: DeviceView, signed: Signed[Any]) -> str:
    if view.availability is None and view.report is None:  # a mistyped id looks the same
        return "the broker knows no device with this id; it gets this if one connects"
    if not view.would_trust(signed.key):
        return "it does not trust this key, and will refuse this"
    if sum(_files_of(signed)[1].values()) > AHEAD_BYTES:
        return "its files are too large to wait on the broker: run this again when it returns"
    return "it gets this when it returns"


def _held(view: DeviceView, like: Signed[Any]) -> Signed[Any] | None:
    held: dict[str, Signed[Any] | None] = {"config": view.desired, "keys": view.keys, "upgrade": view.upgrade}
    return held[like.document.kind]


def _lost(view: DeviceView, signed: Signed[Any]) -> DeviceOutcome:
    rivals = (other.document for other in (_held(view, signed), view.confirmed) if other and other != signed)
    rival = next((other for other in rivals if other.revision >= signed.document.revision), None)
    who = f" ({rival.author}, revision {rival.revision})" if rival else ""
    detail = f"lost to another operator's change{who}: pull the fleet file, and plan again"
    return DeviceOutcome(view.id, "failed", signed.document.revision, detail)


def _is_getting_ready(view: DeviceView, signed: Signed[Any]) -> bool:
    """Fetching files, compiling kernels and learning the scene do not count against a device."""
    if isinstance(signed.document, UpgradeDocument):
        phase = view.online and view.progress and view.progress.phase
        return phase in ("fetching", "installing") or (phase == "probation" and view.state == "learning")
    if not (view.online and (report := view.report) and report.state == "probation"):
        return False
    return view.state == "learning" or report.revision < report.highest_revision


def _allowance_s(view: DeviceView, signed: Signed[Any]) -> float:
    """One probation for the change, and one for what it replaced to find its broker again."""
    restarts_s = 2 * START_S if isinstance(signed.document, UpgradeDocument) else 0
    return 2 * (view.report.probation_s if view.report else 0) + restarts_s + _SLACK_S


def _silence(view: DeviceView, signed: Signed[Any], limit_s: float) -> str:
    trial = view.report.trial if view.report and isinstance(signed.document, ConfigDocument) else None
    state = trial.reason if trial and trial.reason else "it is still on probation" if trial else "it has not answered"
    if isinstance(signed.document, UpgradeDocument) and view.progress:
        state = f"its last step is {view.progress.phase}, and running this again goes on from there"
    return f"no confirmation within {limit_s:g} s: {state if view.online else 'it went offline'}"
