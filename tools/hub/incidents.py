"""Joins events into incidents, and says what is news. docs/reference/hub.md has the rules.

All state is in the database, so an incident changes in the same transaction as its event and the alerts that are owed.
"""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from farwatch.tools.hub.alert import INTRUDERS, MOST_EVENTS, Alert, Reason, incident_id, most_important
from farwatch.tools.hub.database import Database
from farwatch.tools.hub.places import LATITUDE_REACH_DEG, Trail
from farwatch.tools.hub.records import FiledEvent
from farwatch.tools.identify.labels import UNKNOWN, Label

HUB_ROUTE = ""
DEFAULT_QUIET_S = 120.0
REMINDER_S = 15 * 60

_MOST_COMPARED = 64  # past it, an event can only be told once too often
_REMEMBERED_S = 2 * 86400


class _Member(BaseModel):
    """An event in an incident. It is remembered after the incident, so that a late message is no news."""

    incident: str = ""
    label: Label
    labels: frozenset[Label]
    """All that it has been called."""
    zones: frozenset[str]
    is_certain: bool
    moved: float
    trail: Trail
    is_told: bool = False
    is_anchor: bool = False
    """Whether its trail is ground that people know of: it was told, or was the incident's first on its camera."""


class _Incident(BaseModel):
    latest: Alert
    """Of the camera on which it began."""
    events: tuple[str, ...] = ()
    event_count: int = 0
    label: Label = UNKNOWN
    is_confirmed: bool = False
    is_alone: bool
    """Whether it is one event's own."""
    moved: float
    heard: float
    """When word of that movement came, which after an outage is much later."""
    told: float
    is_known: bool = False
    """Whether people have been told of an event that is still in it."""
    spread: Literal["together", "strayed", "divided"] = "together"
    """It has strayed once a member leaves the known ground, and is divided once another then starts there."""

    @property
    def id(self) -> str:
        return self.latest.incident

    def summary(self) -> dict[str, object]:
        level = "confirmed" if self.is_confirmed else "possible"
        return {"events": self.events, "event_count": self.event_count, "label": self.label, "level": level}


class Incidents:
    """Those of one route. Call its methods inside a transaction."""

    def __init__(self, database: Database, route: str, quiet_s: float = DEFAULT_QUIET_S) -> None:
        """With a `quiet_s` of 0, each event is an incident, which ends with it."""
        self._database, self._route = database, route
        self._joins, self._quiet_s = quiet_s > 0, quiet_s or DEFAULT_QUIET_S

    def add(self, event: FiledEvent, now: float) -> list[Alert]:
        """Take a new event, or a change of one."""
        before = self._member(event)
        member = _as_member(event, before)
        is_alone = event.record.latest.test or not self._joins
        incident = self._open(before.incident) if before else None
        alerts = []
        if incident is None:
            if before and (is_alone or not _news(member, [before])):  # its incident has ended, and this adds nothing
                member.is_anchor = False
                self._save_member(event, member, now)
                return []
            alerts += self._end_outlived(event)
            incident = None if is_alone else self._nearby(event, member)
        if incident and not is_alone and self._has_left(incident, member):
            self._save(incident)
            incident = None
        if incident is None:
            incident = _begin(event, before, now, is_alone=is_alone)
        if alert := self._join(incident, event, member, before, now):
            alerts.append(alert)
        if is_alone and event.record.latest.type == "end":
            alerts.append(self._end(incident))
        return alerts

    def withdraw(self, event: FiledEvent) -> None:
        """The route does not take this event, or no longer: it must not hide another."""
        query = "UPDATE members SET moved = NULL, is_anchor = FALSE WHERE (route, device, event) = (?, ?, ?)"
        name = self._database.value(
            f"{query} AND moved NOTNULL RETURNING incident", self._route, event.device, event.id
        )
        if name and (incident := self._open(name)):
            query = (
                "SELECT 1 FROM members INDEXED BY anchors WHERE (route, incident) = (?, ?) AND is_anchor AND is_told"
            )
            incident.is_known = bool(self._database.value(query, self._route, name))
            self._save(incident)

    def end_quiet(self, now: float) -> list[Alert]:
        # A clock that is set back must end the wait, and not lengthen it.
        query = "SELECT body FROM incidents WHERE route = ? AND abs(? - heard) >= ? ORDER BY heard"
        rows = self._database.run(query, self._route, now, self._quiet_s)
        return [self._end(_Incident.model_validate_json(body)) for (body,) in rows]

    def _join(
        self, incident: _Incident, event: FiledEvent, member: _Member, before: _Member | None, now: float
    ) -> Alert | None:
        is_first, is_new = not incident.events, member.incident != incident.id
        others = [] if is_first or incident.is_alone else self._recent_members(incident, event)
        known = [*others, before] if before else others
        if not incident.is_known:
            news = _news(member, known) if member.is_told else ()
            news = news or ("new",)
        else:
            news = () if incident.is_alone else _later_news(incident, member, known)

        summary_before = incident.summary()
        labels = {member.label, *(other.label for other in others)}
        incident.label = most_important(labels, incident.label)
        incident.is_confirmed |= event.record.level == "confirmed"
        if is_new:
            incident.events = (*incident.events, event.id)[-MOST_EVENTS:]
            incident.event_count += 1
            member.incident = incident.id
            member.is_anchor = all(other.trail.device != event.device for other in others)
        if member.is_certain and member.moved > incident.moved:
            incident.moved, incident.heard = member.moved, now
        if news:
            incident.told = max(incident.told, member.moved)
            incident.is_known = member.is_told = member.is_anchor = True

        is_new_label = all(member.label not in other.labels for other in known)
        facts = incident.summary() | {"news": news, "new_label": member.label if is_new_label else None}
        if news:
            facts["label"] = member.label
        kind = "start" if is_first else "update"
        alert = _alert_of(event, incident.id, incident.latest.started).model_copy(update=facts | {"type": kind})
        if event.device == incident.latest.device:
            incident.latest = alert
        self._save(incident)
        self._save_member(event, member, now)
        return alert if news or is_new_label or incident.summary() != summary_before else None

    def _nearby(self, event: FiledEvent, member: _Member) -> _Incident | None:
        latitude = member.trail.position.latitude if member.trail.position else None
        rows = self._database.run(
            "SELECT body FROM members INDEXED BY members_by_time WHERE route = :route AND moved >= :since "
            "AND (device = :device OR abs(latitude - :latitude) <= :reach) "
            "AND EXISTS (SELECT 1 FROM incidents WHERE (route, id) = (:route, incident)) "
            "ORDER BY moved DESC LIMIT :most",
            route=self._route,
            since=event.time - self._quiet_s,
            device=event.device,
            latitude=latitude,
            reach=LATITUDE_REACH_DEG,
            most=_MOST_COMPARED,
        )
        for (body,) in rows:
            other = _Member.model_validate_json(body)
            incident = self._open(other.incident) if member.trail.began_near(other.trail) else None
            if incident and not incident.is_alone and self._spans(incident, event.time):
                return incident
        return None

    def _spans(self, incident: _Incident, time: float) -> bool:
        return incident.latest.started - self._quiet_s <= time <= incident.moved + self._quiet_s

    def _has_left(self, incident: _Incident, member: _Member) -> bool:
        """A walker who crosses the view is one incident. One who leaves a busy road is another."""
        query = "SELECT body FROM members INDEXED BY anchors WHERE (route, device) = (?, ?) AND is_anchor "
        rows = self._database.run(
            f"{query} ORDER BY moved DESC LIMIT ?", self._route, member.trail.device, _MOST_COMPARED
        )
        anchors = (_Member.model_validate_json(body) for (body,) in rows)
        if member.is_anchor or not rows or any(member.trail.is_now_near(anchor.trail) for anchor in anchors):
            if incident.spread == "strayed" and member.incident != incident.id:
                incident.spread = "divided"
            return False
        has_left = incident.spread == "divided"
        incident.spread = "together" if has_left else "strayed"
        return has_left

    def _recent_members(self, incident: _Incident, event: FiledEvent) -> list[_Member]:
        rows = self._database.run(
            "SELECT body FROM members INDEXED BY members_by_time WHERE route = ? AND moved >= ? AND incident = ? "
            "AND (device, event) != (?, ?) ORDER BY moved DESC LIMIT ?",
            *(self._route, event.time - self._quiet_s, incident.id, event.device, event.id, _MOST_COMPARED),
        )
        return [_Member.model_validate_json(body) for (body,) in rows]

    def _end_outlived(self, event: FiledEvent) -> list[Alert]:
        """In a backlog, a camera's own times show that an incident has ended, long before the hub's clock does."""
        query = "SELECT body FROM incidents WHERE (route, device) = (?, ?) AND json_extract(body, '$.moved') < ?"
        rows = self._database.run(query, self._route, event.device, event.time - self._quiet_s)
        return [self._end(_Incident.model_validate_json(body)) for (body,) in rows]

    def _end(self, incident: _Incident) -> Alert:
        key = self._route, incident.id
        self._database.run("DELETE FROM incidents WHERE (route, id) = (?, ?)", *key)
        query = "UPDATE members INDEXED BY anchors SET is_anchor = FALSE WHERE (route, incident) = (?, ?) AND is_anchor"
        self._database.run(query, *key)
        ending = {"type": "end", "news": (), "new_label": None, "time": incident.moved}
        return incident.latest.model_copy(update=incident.summary() | ending)

    def _open(self, incident: str) -> _Incident | None:
        body = self._database.value("SELECT body FROM incidents WHERE (route, id) = (?, ?)", self._route, incident)
        return _Incident.model_validate_json(body) if body else None

    def _member(self, event: FiledEvent) -> _Member | None:
        query = "SELECT body FROM members WHERE (route, device, event) = (?, ?, ?)"
        body = self._database.value(query, self._route, event.device, event.id)
        return _Member.model_validate_json(body) if body else None

    def _save(self, incident: _Incident) -> None:
        row = self._route, incident.id, incident.latest.device, incident.heard, incident.model_dump_json()
        self._database.run("REPLACE INTO incidents VALUES (?, ?, ?, ?, ?)", *row)

    def _save_member(self, event: FiledEvent, member: _Member, now: float) -> None:
        latitude = member.trail.position.latitude if member.trail.position else None
        is_anchor = member.is_anchor and not event.record.latest.test
        self._database.run(
            "REPLACE INTO members VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(self._route, event.device, event.id, member.incident, now, member.moved, latitude),
            *(member.is_told, is_anchor, member.model_dump_json()),
        )


def forget_old(database: Database, now: float) -> None:
    """Of every route, also of those that are gone from the file."""
    for table in ("members", "incidents"):
        database.run(f"DELETE FROM {table} WHERE heard < ?", now - _REMEMBERED_S)


def _as_member(event: FiledEvent, before: _Member | None) -> _Member:
    member = _Member(
        label=event.label,
        labels=frozenset([event.label]),
        zones=frozenset(zone.casefold() for zone in event.zones),
        is_certain=event.is_certain,
        moved=event.record.updated,
        trail=Trail.of(event.record, before.trail if before else None),
    )
    if before:
        member.incident, member.is_told, member.is_anchor = before.incident, before.is_told, before.is_anchor
        member.labels |= before.labels
    return member


def _begin(event: FiledEvent, before: _Member | None, now: float, *, is_alone: bool) -> _Incident:
    earlier = [before.incident] if before else []
    alert = _alert_of(event, incident_id(event.device, event.id, *earlier), event.time)
    moved = event.record.updated
    return _Incident(latest=alert, is_alone=is_alone, moved=moved, heard=now, told=moved)


def _alert_of(event: FiledEvent, incident: str, started: float) -> Alert:
    message = event.record.latest
    return Alert(
        incident=incident,
        type="start",
        device=event.device,
        event=event.id,
        events=(event.id,),
        time=event.time,
        time_trusted=message.time_trusted,
        started=started,
        zones=event.zones,
        box=message.box,
        frame_size=message.frame_size,
        position=message.position,
        test=message.test,
    )


def _news(member: _Member, known: Sequence[_Member]) -> tuple[Reason, ...]:
    """What this event has that none of those has."""
    news: list[Reason] = []
    if member.label in INTRUDERS and all(member.label not in other.labels for other in known):
        news.append("label")
    if member.is_certain and not any(other.is_certain for other in known):
        news.append("confirmed")
    if member.zones.difference(*(other.zones for other in known)):
        news.append("zone")
    return tuple(news)


def _later_news(incident: _Incident, member: _Member, known: Sequence[_Member]) -> tuple[Reason, ...]:
    news = _news(member, known)
    if member.is_told:  # people know of this very target, however sure the camera was
        news = tuple(reason for reason in news if reason != "confirmed")
    if not news and member.is_certain and member.moved >= incident.told + REMINDER_S:
        return ("continues",)
    return news
