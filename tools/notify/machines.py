"""Destinations that take every alert, in order and at once: the broker, a webhook and Frigate. No URL is ever shown."""

import hashlib
import logging
import time
from abc import ABC, abstractmethod
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import requests

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.login import public_url
from farwatch.edge.delivery.link import Link
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.payload import new_id
from farwatch.tools.hub.alert import TOPIC, Alert
from farwatch.tools.hub.database import Database
from farwatch.tools.identify.labels import UNKNOWN
from farwatch.tools.notify.destination import ANSWER_TIMEOUT_S
from farwatch.tools.notify.failures import Failure, failure_of
from farwatch.tools.notify.wording import LATE_S, duration

log = logging.getLogger(__name__)

_CONNECTING_S = 5.0
_AMBER_BGR = (0, 190, 255)


class Machine(ABC):
    def __init__(self, kind: str, address: str, name: str) -> None:
        self.id = f"{kind}:{hashlib.sha256(address.encode()).hexdigest()}"
        self.name = name

    @abstractmethod
    def send(self, alert: Alert, database: Database) -> Failure | None: ...


def kind_of(destination: str) -> str:
    """By its id. People have none."""
    return destination.rpartition(":")[0]


class AlertTopic(Machine):
    """It has a connection of its own, since some brokers hang up on a client that publishes what it may not."""

    def __init__(self, settings: MqttSettings) -> None:
        super().__init__("broker", "", f"the topic {topics.topic('+', TOPIC)}")
        self.link = Link("alert topic", settings, f"fw-{new_id()[:20]}", longest_pause_s=5)
        self._has_warned = False

    def send(self, alert: Alert, database: Database) -> Failure | None:
        self.link.attempted.wait(_CONNECTING_S)
        if (connection := self.link.connection) is None:
            return Failure("there is no connection to the broker")
        try:
            receipt = connection.publish(topics.topic(alert.device, TOPIC), alert.model_dump_json().encode())
            refusal = connection.await_answer(receipt, "an alert")
        except FarwatchError as error:
            return Failure(str(error))
        if refusal and not self._has_warned:
            self._has_warned = True
            fix = f"add the line `topic write {topics.topic('+', TOPIC)}` for this login to the broker's ACL"
            log.warning("the broker refused an alert (%s). People are still told. To publish alerts, %s", refusal, fix)
        return None


class Webhook(Machine):
    def __init__(self, url: str, origin: str) -> None:
        super().__init__("webhook", url, f"{origin}.webhook")
        self._url = url

    def send(self, alert: Alert, database: Database) -> Failure | None:
        return self._post(alert)

    def check(self) -> Failure | None:
        now, name = time.time(), new_id()
        test = Alert(incident=name, type="start", device="farwatch", event=name, events=(name,), time=now, started=now)
        start = test.model_copy(update={"test": True, "news": ("new",)})
        return self._post(start) or self._post(start.model_copy(update={"type": "end", "news": ()}))

    def _post(self, alert: Alert) -> Failure | None:
        try:
            # After a redirect the POST would become a GET, and the alert be lost.
            with requests.post(
                self._url,
                alert.model_dump_json().encode(),
                headers={"Content-Type": "application/json"},
                timeout=ANSWER_TIMEOUT_S,
                allow_redirects=False,
                stream=True,
            ) as response:
                return None if response.status_code < 300 else failure_of(response)
        except requests.RequestException as error:
            return failure_of(error)


class Frigate(Machine):
    """An incident is one manual event for each of its cameras and labels, which lasts until the incident ends."""

    def __init__(self, url: str, origin: str) -> None:
        super().__init__("frigate", url, f"{origin}.frigate")
        parts = urlsplit(url)
        self._api = f"{public_url(url)}{parts.path.removesuffix('/api')}/api"
        self._login = {"user": unquote(parts.username or ""), "password": unquote(parts.password or "")}
        self._headers: dict[str, str] = {}
        self._missing_cameras: set[str] = set()

    def send(self, alert: Alert, database: Database) -> Failure | None:
        try:
            if alert.type == "end":
                self._end(alert, database)
            else:
                self._create(alert, database)
        except requests.RequestException as error:
            return _failure_of(error)
        return None

    def check(self) -> Failure | None:
        try:
            self._call("GET", "config").raise_for_status()
        except requests.RequestException as error:
            return _failure_of(error)
        return None

    def _create(self, alert: Alert, database: Database) -> None:
        label = alert.label if alert.type == "start" else alert.new_label or alert.label
        query = "SELECT label FROM frigate_events WHERE (destination, incident, device) = (?, ?, ?)"
        shown = [row[0] for row in database.run(query, self.id, alert.incident, alert.device)]
        if label in shown or (shown and label == UNKNOWN):
            return
        response = self._call("POST", f"events/{alert.device}/{label}/create", _manual_event(alert))
        if _is_no_such_thing(response):
            if alert.device not in self._missing_cameras:
                self._missing_cameras.add(alert.device)
                log.warning("%s has no camera named %s, so its incidents are left out", self.name, alert.device)
            return
        response.raise_for_status()
        if event := _json_of(response).get("event_id"):
            row = self.id, alert.incident, alert.device, label, str(event)
            database.run("INSERT INTO frigate_events VALUES (?, ?, ?, ?, ?)", *row)
        else:
            raise requests.exceptions.InvalidJSONError

    def _end(self, alert: Alert, database: Database) -> None:
        query = "SELECT rowid, id FROM frigate_events WHERE (destination, incident) = (?, ?)"
        for row, event in database.run(query, self.id, alert.incident):
            response = self._call("PUT", f"events/{quote(event, safe='')}/end", {})
            if not _is_no_such_thing(response):  # someone has deleted it
                response.raise_for_status()
            database.run("DELETE FROM frigate_events WHERE rowid = ?", row)

    def _call(self, method: str, path: str, body: dict[str, Any] | None = None) -> requests.Response:
        response = self._request(method, path, body)
        if response.status_code == 401 and self._login["user"]:
            login = self._request("POST", "login", self._login)
            login.raise_for_status()
            token = next(iter(login.cookies.values()), "")  # the cookie's name can be configured
            self._headers = {"Authorization": f"Bearer {token}"}
            response = self._request(method, path, body)
        return response

    def _request(self, method: str, path: str, body: dict[str, Any] | None) -> requests.Response:
        return requests.request(
            method, f"{self._api}/{path}", json=body, headers=self._headers, timeout=ANSWER_TIMEOUT_S
        )


def _manual_event(alert: Alert) -> dict[str, Any]:
    """Frigate puts it at the present moment, so one that is late says so."""
    late_s = time.time() - alert.time
    event: dict[str, Any] = {"duration": None, "sub_label": "farwatch"}
    if late_s > LATE_S:
        event["sub_label"] = f"late by {duration(late_s)}"
    if alert.box and alert.frame_size:
        shares = [round(pixels / side, 4) for pixels, side in zip(alert.box, alert.frame_size * 2, strict=True)]
        event["draw"] = {"boxes": [{"box": shares, "color": _AMBER_BGR}]}
    return event


def _json_of(response: requests.Response) -> dict[str, Any]:
    try:
        fields = response.json()
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def _is_no_such_thing(response: requests.Response) -> bool:
    """Frigate's own answer, and not that to a wrong address."""
    return response.status_code == 404 and _json_of(response).get("success") is False


def _failure_of(error: requests.RequestException) -> Failure:
    if isinstance(error, requests.exceptions.InvalidJSONError):
        return Failure("it does not answer as Frigate does")
    return failure_of(error if error.response is None else error.response)
