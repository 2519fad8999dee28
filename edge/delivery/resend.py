"""`command/resend`: answers with a range of event messages, whether or not they were delivered before."""

import bisect
import json
from collections import deque
from datetime import datetime

from farwatch.edge.delivery.broker import Connection, Receipt
from farwatch.edge.delivery.commands import Allowance, answer, listen
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.short_forms import fitted
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import ResendCommand, ResendReply
from farwatch.edge.protocol.events import Message

MESSAGES_PER_MINUTE = 3000
REQUEST_COST = 100
"""A request counts as so many messages."""
TOO_OFTEN = "this device has resent as much as it may for now: ask again in a few seconds"
OVER_BUDGET = "outbox.daily_budget_mb is spent: ask again later"

_MOST_WAITING = 16
_PAGE_MESSAGES = 20
_PAGE_BYTES = 8000  # an alert may have to wait behind one page


class Resender:
    """Requests take turns, a page at a time, and one page is on its way at most."""

    def __init__(self, link: EventLink, outbox: Outbox, *, allowed: bool) -> None:
        self._link, self._outbox = link, outbox
        self._allowance = Allowance(MESSAGES_PER_MINUTE, burst_s=60)
        self._waiting: deque[ResendCommand] = deque()
        self._sent: tuple[Connection, Receipt] | None = None
        listen(link, topics.RESEND, ResendCommand, self._admit, needs=("allow_resend", allowed))

    def advance(self, connection: Connection) -> None:
        if not self._waiting or (self._sent and self._sent[0] is connection and not self._sent[1].done()):
            return
        command = self._waiting.popleft()
        topic = topics.topic(self._link.device, topics.REPLY, command.id)
        reply = self._page(command, connection.room_on(topic))
        if not self._outbox.can_afford(len(payload := _as_json(reply))):
            answer(self._link, command, OVER_BUDGET)
            self._link.wake()
            return
        self._allowance.spend(len(reply.events))
        if reply.more:
            self._waiting.append(command.model_copy(update={"first": reply.last + 1, "since": None}))
        self._sent = connection, connection.publish(topic, payload)
        self._sent[1].add_done_callback(lambda _: self._link.wake())

    def _admit(self, command: ResendCommand) -> None:
        if command.first > command.last:
            raise FarwatchError("first is greater than last")
        if self._allowance.is_spent or len(self._waiting) >= _MOST_WAITING:
            raise FarwatchError(TOO_OFTEN)
        self._allowance.spend(REQUEST_COST)
        self._waiting.append(command.model_copy(update={"stream": command.stream or self._outbox.state.stream}))
        self._link.wake()

    def _page(self, command: ResendCommand, room: int) -> ResendReply:
        stream, last = command.stream or "", command.last
        first = max(command.first, self._outbox.state.first_seq.get(stream, 1))
        if command.since:
            first = self._first_since(command.since, stream, range(first, last + 1))
        skipped = first > max(command.first, 1) or None
        empty = ResendReply(id=command.id, ok=True, first=first, last=last, skipped=skipped, more=False, events=[])
        room -= len(_as_json(empty))
        found, events, size = self._outbox.find(stream, first, last, _PAGE_MESSAGES + 1), list[bytes](), 0
        for count, message in enumerate(found):
            payload = fitted(topics.EVENT, message.payload_from(self._link.device), room)
            if count == _PAGE_MESSAGES or (events and size + len(payload) > min(room, _PAGE_BYTES)):
                last = message.seq - 1
                break
            if len(payload) <= room:
                events.append(payload)
                size += len(payload) + 1
        more = last < command.last and not self._allowance.is_spent
        return empty.model_copy(update={"last": last, "more": more, "events": list(map(json.loads, events))})

    def _first_since(self, since: datetime, stream: str, seqs: range) -> int:
        def is_recent(seq: int) -> bool:
            found = self._outbox.find(stream, seq, seqs.stop - 1, 1)
            return not found or Message.model_validate_json(found[0].payload).time >= since

        return seqs.start + bisect.bisect_left(seqs, True, key=is_recent)


def _as_json(reply: ResendReply) -> bytes:
    return reply.model_dump_json(exclude={"error"}).encode()
