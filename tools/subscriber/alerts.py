"""A fleet's events and notices, each once, with whatever the broker dropped fetched again from the cameras."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection, Received
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import ResendCommand, ResendReply
from farwatch.edge.protocol.events import EventMessage, Notice
from farwatch.edge.protocol.health import Health
from farwatch.edge.protocol.payload import short_id
from farwatch.edge.system.threads import Backoff
from farwatch.tools.mqtt.client import CommandClient, granted
from farwatch.tools.mqtt.parsing import parse_or_none
from farwatch.tools.subscriber.progress import NO_STREAM, Gap, Progress, ProgressFile, Tables
from farwatch.tools.subscriber.subscription import SESSION_S, Subscription

log = logging.getLogger(__name__)

OVERDUE_S = 30.0
"""A gap is reported once its camera has filled nothing for this long."""

_MAX_STREAMS = 32
_GRACE_S = 0.5  # what seems to be missing may be on its way
_PAUSES_S = (3, 1800)
_LONGEST_SILENCE_S = 60.0  # unlike a refusal, a request to a camera that is away costs its link nothing
_REQUESTS_A_TURN = 10
_CLOCK_SLACK = timedelta(days=1)
# At QoS 0, states and replies are not queued for a session, where they would crowd alerts out.
# Availability is asked for last, so that "offline" follows a dead camera's last health.
_LEVELS = {topics.EVENT: 1, topics.NOTICE: 1, f"{topics.REPLY}/+": 0, topics.HEALTH: 0, topics.AVAILABILITY: 0}


@dataclass
class _Fetch:
    """How the asking of one camera goes."""

    due: float
    progressed: float
    pauses: Backoff = field(default_factory=lambda: Backoff(*_PAUSES_S))


class AlertSubscriber(Subscription):
    """Hands `on_message` each event and notice once, and every health and availability, all raw and untrusted.

    A fetched event comes under its own topic, but late: a start may follow its end. `on_gap` is told once of messages
    that cannot be had, or not so far. The two are never called at the same time, and a message counts as handed over
    once `on_message` has returned, so only a crash just then repeats one. With `state`, the broker keeps a session
    and that file or database keeps the progress, and both outlast the process. In a database, what the two write is
    in one transaction with the progress.
    """

    def __init__(
        self,
        settings: MqttSettings,
        client_id: str,
        on_message: Callable[[Received], None],
        on_gap: Callable[[Gap], None],
        *,
        state: Path | Tables | None = None,
        device: str | None = None,
    ) -> None:
        filters = {topics.topic(device or "+", level): qos for level, qos in _LEVELS.items()}
        super().__init__(settings, client_id, filters, on_message, session_s=SESSION_S if state else 0)
        self.on_reply: Callable[[Received], None] = lambda _: None
        """Is handed the replies to others' requests."""
        self._tables = ProgressFile(state) if state is None or isinstance(state, Path) else state
        self._on_gap, self._progress = on_gap, Progress(self._tables)
        self._fetches: dict[str, _Fetch] = {}
        self._client = CommandClient()

    def close(self, timeout_s: float = 2) -> None:
        super().close(timeout_s)
        if isinstance(self._tables, ProgressFile) and not self._worker.is_alive():
            self._tables.close(timeout_s)

    def _greet(self, connection: Connection) -> None:
        self._fetches = {}
        super()._greet(connection)
        log.info("listening to %s", connection.name)

    def _hear(self, message: Received) -> None:
        _, device, level, *_ = message.topic.split("/")
        with self._tables.transaction():
            if level == topics.REPLY:
                if not self._client.hear(message):
                    self.on_reply(message)
            elif level in (topics.EVENT, topics.NOTICE):
                self._take_alert(device, message)
            else:
                self._on_message(message)
                if level == topics.HEALTH and (health := parse_or_none(Health, device, message.payload)):
                    self._take_health(device, health)

    def _take_alert(self, device: str, message: Received, *, fetched_from: str | None = None) -> None:
        kind = EventMessage if message.topic.endswith(topics.EVENT) else Notice
        alert = parse_or_none(kind, device, message.payload)
        if is_new := not (alert and self._progress.has_seen(device, alert.id)):
            self._on_message(message)
        if alert:
            self._progress.note_seen(device, alert.id)
        if isinstance(alert, EventMessage):
            # What waited through a camera's upgrade belongs to a stream, but does not name it.
            stream = alert.stream or fetched_from or NO_STREAM
            self._progress.note_event(device, stream, alert.seq, is_new=is_new and not fetched_from)
            if stream == NO_STREAM:
                self._report_overdue(device)

    def _take_health(self, device: str, health: Health) -> None:
        earlier = health.outbox.earlier_streams
        # Messages that still wait will show any gap themselves.
        if health.stream and not health.outbox.events and len(earlier) <= _MAX_STREAMS:
            self._progress.note_health(device, earlier | {health.stream: health.seq}, health.time)

    def _take_reply(self, asked: Gap, answer: bytes) -> None:
        fetch, now = self._fetch_for(asked.device), time.monotonic()
        try:
            reply = granted(ResendReply, asked.device, answer)
        except (FarwatchError, ValueError) as error:
            log.warning("%r did not resend: %r", asked.device, str(error))
            fetch.due = now + fetch.pauses.next()
            return
        for event in reply.events:
            payload = json.dumps(event, separators=(",", ":")).encode()
            event_topic = topics.topic(asked.device, topics.EVENT)
            self._take_alert(asked.device, Received(event_topic, payload, False), fetched_from=asked.stream)
        covered = asked._replace(first=max(asked.first, reply.first), last=min(asked.last, reply.last))
        for gap in self._progress.unreported(covered):
            self._on_gap(gap)
        self._progress.close_gaps(covered)
        if reply.skipped:
            self._progress.close_gaps(asked._replace(last=min(asked.last, reply.first - 1)))
        fetch.pauses.reset()
        fetch.progressed, fetch.due = now, now + (fetch.pauses.next() if reply.more else 0)
        self.wake()

    def _advance(self, connection: Connection) -> None:
        with self._tables.transaction():
            now = time.monotonic()
            self._fetches = {device: self._fetch_for(device) for device in self._progress.devices_to_ask()}
            due = sorted((fetch.due, device) for device, fetch in self._fetches.items() if fetch.due <= now)
            for _, device in due[:_REQUESTS_A_TURN]:
                fetch = self._fetches[device]
                fetch.due = now + min(fetch.pauses.next(), _LONGEST_SILENCE_S)
                if now > fetch.progressed + OVERDUE_S:
                    self._report_overdue(device)
                self._ask(connection, device)

    def _fetch_for(self, device: str) -> _Fetch:
        now = time.monotonic()
        return self._fetches.setdefault(device, _Fetch(due=now + _GRACE_S, progressed=now))

    def _ask(self, connection: Connection, device: str) -> None:
        gap, may_be_old, _ = self._progress.next_to_ask(device)
        command = ResendCommand(
            id=short_id(),
            expires=datetime.now(timezone.utc) + _CLOCK_SLACK,
            first=gap.first,
            last=gap.last,
            stream=gap.stream,
            since=self._progress.birth if may_be_old else None,
        )
        self._client.send(connection, device, topics.RESEND, command, partial(self._take_reply, gap))

    def _report_overdue(self, device: str) -> None:
        for gap in self._progress.overdue(device):
            self._on_gap(gap)
            self._progress.note_reported(gap)
