"""The half of the hub that tells: it files news as owed, by its routes, and keeps the senders at work."""

import contextlib
import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, datetime

from farwatch.edge.config.schedule import names_sun
from farwatch.edge.config.site import Location
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import Notice
from farwatch.edge.protocol.payload import new_id
from farwatch.tools.hub.alert import Alert
from farwatch.tools.hub.cameras import CameraState
from farwatch.tools.hub.carry_over import carry_over_relay
from farwatch.tools.hub.database import DatabaseError
from farwatch.tools.hub.hub import SETTLED_S, Hub
from farwatch.tools.hub.incidents import Incidents
from farwatch.tools.hub.records import FiledEvent
from farwatch.tools.identify.labels import UNKNOWN
from farwatch.tools.notify.audience import Audience
from farwatch.tools.notify.faults import FaultChange, FaultMonitor
from farwatch.tools.notify.machines import AlertTopic
from farwatch.tools.notify.news import RELAY, Bulletin, News
from farwatch.tools.notify.routes import Route
from farwatch.tools.notify.sender import MachineSender, Sender
from farwatch.tools.notify.store import OWED_DAYS, Earliest, Store
from farwatch.tools.notify.wording import counted
from farwatch.tools.subscriber.progress import Gap

log = logging.getLogger(__name__)

_PRUNE_EVERY_S = 60.0
_STOP_S = 8.0  # a service that works has answered by then
_DAY_S = 86400
_UNTOLD = """
SELECT entries.device, level, label, members.moved NOTNULL, count(*) FROM entries
LEFT JOIN members ON (route, members.device, event) = (?, entries.device, name)
WHERE kind = 'alert' AND time >= ? AND is_told IS NOT TRUE GROUP BY 1, 2, 3, 4
"""


class Relay:
    """Runs from `__enter__` to `__exit__`. The hub calls its `hear_` methods inside a transaction."""

    def __init__(self, hub: Hub, audience: Audience) -> None:
        carry_over_relay(hub.database, hub.folder)
        self._hub, self._audience, self._store = hub, audience, Store(hub.database, hub.history)
        self._topic = AlertTopic(hub.settings)
        self._senders: dict[str, Sender | MachineSender] = {}
        for destination, wording in audience.destinations.items():
            self._senders[destination.id] = Sender(destination, wording, self._store)
        for machine in (self._topic, *audience.machines.values()):
            self._senders[machine.id] = MachineSender(machine, self._store, hub.database)
        self._store.settle_destinations(self._senders, audience.heirs_of)
        self._incidents = {
            name: Incidents(hub.database, name, route.quiet_s) for name, route in audience.routes.items()
        }
        self._monitor, self._monitor_lock = FaultMonitor(self._store.told_faults()), threading.Lock()
        self._changes: list[FaultChange] = []
        """Not yet on the disk."""
        self._last_daily: dict[str, date] = {}
        self._uptime_s = self._pruned_at_s = 0.0
        self._disk_fault: str | None = None
        self._has_checked_routes = False
        hub.teller = self

    def __enter__(self) -> "Relay":
        self._topic.link.start()
        for sender in self._senders.values():
            sender.start()
        return self

    def __exit__(self, *_: object) -> None:
        for sender in self._senders.values():
            sender.stop()
        deadline = time.monotonic() + _STOP_S
        for sender in self._senders.values():
            sender.join(max(deadline - time.monotonic(), 0))
        self._topic.link.close()

    @property
    def faults(self) -> list[str]:
        return list(filter(None, (self._disk_fault, *(sender.fault for sender in self._senders.values()))))

    def hear_event(self, event: FiledEvent, alerts: Sequence[Alert], now: float) -> None:
        """Any change of an event can be the first that suits a route: it may have a label, or have entered a zone."""
        self._owe_machines(alerts, [self._topic.id])
        told: set[str] = set()
        site = self._site_of(event.device)
        for name, route in self._audience.routes.items():
            if not route.covers(event.device):
                continue
            if not route.takes(event, site):
                self._incidents[name].withdraw(event)
                continue
            own_alerts = self._incidents[name].add(event._replace(zones=route.own_zones(event.zones)), now)
            self._owe_machines(own_alerts, self._audience.machines_of[name])
            for alert in own_alerts:
                if alert.news:
                    people = set(self._audience.people_of[name]) - told
                    self._owe(alert, _key_for_people(alert), dict.fromkeys(people, 0))
                    told |= people

    def end_quiet(self, alerts: Sequence[Alert], now: float) -> None:
        self._owe_machines(alerts, [self._topic.id])
        for name, incidents in self._incidents.items():
            self._owe_machines(incidents.end_quiet(now), self._audience.machines_of[name])

    def hear_notice(self, notice: Notice, now: float) -> None:
        title = f"Notice from {notice.device}"
        self._tell(Bulletin(device=notice.device, time=notice.when(now), title=title, text=notice.text), notice.id)

    def hear_gap(self, gap: Gap, now: float) -> None:
        text = f"{counted(gap.last - gap.first + 1, 'event message')} did not come, and could not be fetched."
        title = f"Alerts from {gap.device} may be missing"
        self._tell(Bulletin(device=gap.device, time=now, title=title, text=text), new_id())

    def hear_state(self, device: str, level: str, camera: CameraState) -> None:
        with self._monitor_lock:
            if level == topics.HEALTH and camera.health:
                self._monitor.hear_health(device, camera.health)
            elif level == topics.REPORTED and camera.report:
                self._monitor.hear_interval(device, camera.setting("health", "interval_s"))
            elif level == topics.AVAILABILITY and camera.online is not None:
                self._monitor.hear_availability(device, online=camera.online)
            elif level == topics.AVAILABILITY:  # it was cleared, to retire the camera
                for key in self._monitor.forget(device):
                    self._store.note_fault(device, key, None)

    def tend(self, elapsed_s: float) -> None:
        """Call it about once a second."""
        self._uptime_s += elapsed_s
        try:
            with self._store.transaction(), self._monitor_lock:
                self._changes += self._monitor.advance(elapsed_s, self._hub.broker_fault)
                self._file_changes()
            self._changes = []
            if self._uptime_s >= SETTLED_S:
                self._check_routes()
                self._file_daily_lines()
                self._prune()
        except DatabaseError as error:
            if str(error) != self._disk_fault:
                log.warning("%s", error)
            self._disk_fault = str(error)
        else:
            self._disk_fault = None

    def _file_changes(self) -> None:
        for device, title, text in dict.fromkeys((c.device, c.title, c.text) for c in self._changes):
            self._tell(Bulletin(device=device, time=time.time(), title=title, text=text), new_id())
        for change in self._changes:
            self._store.note_fault(change.device, change.key, None if change.has_ended else change.text)

    def _file_daily_lines(self) -> None:
        for name, route in self._audience.routes.items():
            local = datetime.now(route.zone)
            if route.daily is not None and local.time() >= route.daily and self._last_daily.get(name) != local.date():
                with self._monitor_lock:
                    title, health = self._monitor.summary(route.covers)
                text = " ".join(filter(None, (health, self._untold(name, route))))
                line = Bulletin(device=RELAY, time=time.time(), title=title, text=text, is_routine=True)
                self._owe(line, f"daily {name} {local.date()}", dict.fromkeys(self._audience.people_of[name], 0))
                self._last_daily[name] = local.date()

    def _untold(self, name: str, route: Route) -> str:
        counts = Counter[str]()
        for device, level, label, has_joined, count in self._hub.database.run(_UNTOLD, name, time.time() - _DAY_S):
            if not route.covers(device):
                continue
            if label in route.ignore_labels:
                counts[f"labelled {label}"] += count
            elif has_joined:
                counts["part of an incident that was told"] += count
            elif (level, label, route.level) == ("possible", UNKNOWN, "confirmed"):
                counts["only possible"] += count
            else:
                counts["outside your zones or hours"] += count
        if not counts:
            return ""
        reasons = ", ".join(f"{count} {reason}" for reason, count in counts.most_common())
        return f"Not told in the last 24 hours: {counted(counts.total(), 'event')} ({reasons})."

    def _check_routes(self) -> None:
        """A misspelt camera would lose its alerts without a word."""
        if not self._hub.broker_fault and not self._has_checked_routes:
            self._has_checked_routes = True
            with self._monitor_lock:
                devices = self._monitor.devices
            for name, route in self._audience.routes.items():
                for camera in route.unmatched(devices):
                    log.warning("routes.%s: no camera on the broker matches %r, so far", name, camera)
                unplaced = [device for device in devices if route.covers(device) and not self._site_of(device)]
                if unplaced and names_sun(route.schedule):
                    log.warning("routes.%s names the sun, but %s has no [site], so all hours count", name, unplaced[0])

    def _prune(self) -> None:
        if self._uptime_s >= self._pruned_at_s + _PRUNE_EVERY_S:
            self._pruned_at_s = self._uptime_s
            if given_up := self._store.prune(time.time()):
                log.warning("gave up %s after %d days", counted(given_up, "notification"), OWED_DAYS)

    def _tell(self, bulletin: Bulletin, key: str) -> None:
        self._owe(bulletin, key, self._audience.earliest(bulletin, self._site_of(bulletin.device)))

    def _site_of(self, device: str) -> Location | None:
        """As the camera reports it."""
        report = self._hub.cameras[device].report
        table = report.config.get("site", {}) if report else {}
        with contextlib.suppress(ValueError):
            return Location.model_validate({key: table.get(key) for key in Location.model_fields})
        return None

    def _owe_machines(self, alerts: Iterable[Alert], machines: Sequence[str]) -> None:
        for alert in alerts if machines else ():
            self._owe(alert, alert.id, dict.fromkeys(machines, 0))

    def _owe(self, news: News, key: str, earliest: Earliest) -> None:
        self._store.owe(news, key, earliest, time.time())
        for destination in earliest:
            self._senders[destination].wake()


def _key_for_people(alert: Alert) -> str:
    """Someone in several routes hears of an event as new only once."""
    return alert.event if "new" in alert.news else alert.id
