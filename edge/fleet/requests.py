"""Checks signed requests, and sends their answers. A challenge makes each good only once, whatever the clock says."""

import base64
import logging
import queue
import time
import zlib
from collections import deque
from collections.abc import Callable, Collection
from typing import NamedTuple, TypeVar

from pydantic import ValidationError

from farwatch.edge.delivery.broker import Connection, Receipt, Received
from farwatch.edge.delivery.commands import Allowance
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.errors import InputError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import Reply
from farwatch.edge.protocol.documents import unseal
from farwatch.edge.protocol.payload import Payload, new_id
from farwatch.edge.protocol.requests import AnswerPart, ChallengeCommand, ChallengeReply, RequestDocument, SignedCommand

log = logging.getLogger(__name__)

ZONES_CHANGED = "its privacy zones are changing: ask again"

_CHALLENGE_S = 120.0
_MOST_CHALLENGES = 256  # more than the allowance admits in that time
_PER_MINUTE = 60
_MAX_COMMAND_BYTES = 8192
_PART_BYTES = 6000  # an alert may have to wait behind one part
_PART_OVERHEAD_BYTES = 180

Command = TypeVar("Command", ChallengeCommand, SignedCommand)


class Request(NamedTuple):
    id: str
    document: RequestDocument
    received: float
    """By `time.monotonic`."""
    withdrawals: int


class RequestDesk:
    def __init__(self, public_keys: Callable[[], Collection[str]]) -> None:
        self._public_keys, self._run = public_keys, new_id()
        self._allowance = Allowance(_PER_MINUTE, burst_s=60)
        self._challenges: dict[str, tuple[str, float]] = {}
        self._inbox: queue.SimpleQueue[tuple[str, str, bytes, float]] = queue.SimpleQueue()
        self._link: EventLink | None = None
        self._answers: queue.SimpleQueue[tuple[Request, bytes]] = queue.SimpleQueue()
        self._parts: deque[tuple[Request, AnswerPart]] = deque()
        self._withdrawals = 0
        self._sent: tuple[Connection, Receipt] | None = None

    @property
    def is_idle(self) -> bool:
        """Whether the broker has had every answer."""
        return self._answers.empty() and not self._parts and (self._sent is None or self._sent[1].done())

    def attach(self, link: EventLink) -> None:
        self._link = link
        link.subscribe(topics.topic(link.device, topics.CHALLENGE), self._challenge)
        link.subscribe(topics.topic(link.device, topics.SIGNED), self._receive)
        link.chores.append(self._advance)

    def take(self) -> list[Request]:
        """On the thread that reads key changes, and after it has, so that a key that was just revoked cannot ask."""
        taken = []
        while self._link and not self._inbox.empty():
            name, challenge, payload, received = self._inbox.get()
            try:
                request = unseal(payload, RequestDocument, self._link.device, self._public_keys()).document
                if request.challenge != challenge:
                    raise InputError("it answers another challenge, so it is a replay")
            except InputError as error:
                self.refuse(name, str(error))
            else:
                log.info("%r asks for: %s", request.author, request.action)
                taken.append(Request(name, request, received, self._withdrawals))
        return taken

    def answer(self, request: Request, answer: Payload) -> None:
        """Any thread may call this."""
        self._answers.put((request, zlib.compress(answer.model_dump_json().encode())))
        if self._link:
            self._link.wake()

    def refuse(self, name: str, reason: str) -> None:
        self._reply(Reply(id=name, ok=False, error=reason[:500]))

    def withdraw_answers(self) -> None:
        """Send no more of the answer to any request that has been taken."""
        self._withdrawals += 1

    def _challenge(self, message: Received) -> None:
        if (command := _parsed(ChallengeCommand, message)) is None or self._allowance.is_spent:
            return
        self._allowance.spend(1)
        self._challenges.setdefault(command.id, (new_id(), time.monotonic() + _CHALLENGE_S))
        if len(self._challenges) > _MOST_CHALLENGES:
            del self._challenges[next(iter(self._challenges))]
        self._reply(ChallengeReply(id=command.id, ok=True, challenge=self._challenges[command.id][0], run=self._run))

    def _receive(self, message: Received) -> None:
        if (command := _parsed(SignedCommand, message)) is None:
            return
        challenge, good_until = self._challenges.pop(command.id, ("", 0))
        if time.monotonic() < good_until:
            self._inbox.put((command.id, challenge, message.payload, time.monotonic()))
        elif not self._allowance.is_spent:
            self._allowance.spend(1)
            self.refuse(command.id, "its challenge is spent or unknown, so it is a replay, or it came too late")

    def _reply(self, reply: Reply) -> None:
        if link := self._link:
            link.send(topics.topic(link.device, topics.REPLY, reply.id), reply.model_dump_json().encode())

    def _advance(self, connection: Connection) -> None:
        link = self._link
        if link is None or (self._sent and self._sent[0] is connection and not self._sent[1].done()):
            return
        if not self._parts and not self._answers.empty():
            request, data = self._answers.get()
            room = connection.room_on(topics.topic(link.device, topics.REPLY, request.id)) - _PART_OVERHEAD_BYTES
            size = max(1, min(_PART_BYTES, room * 3 // 4))
            self._parts.extend((request, part) for part in _parts(request.id, data, size))
        if not self._parts:
            return
        request, part = self._parts.popleft()
        if request.withdrawals != self._withdrawals:
            self._parts.clear()
            self.refuse(request.id, ZONES_CHANGED)
            return
        receipt = connection.publish(topics.topic(link.device, topics.REPLY, part.id), part.model_dump_json().encode())
        self._sent = connection, receipt
        receipt.add_done_callback(lambda _: link.wake())


def _parts(name: str, data: bytes, size: int) -> list[AnswerPart]:
    pieces = [base64.b64encode(data[start : start + size]).decode() for start in range(0, len(data), size)]
    return [AnswerPart(id=name, ok=True, part=n, parts=len(pieces), data=piece) for n, piece in enumerate(pieces)]


def _parsed(kind: type[Command], message: Received) -> Command | None:
    try:
        is_fit = not message.retained and len(message.payload) <= _MAX_COMMAND_BYTES
        return kind.model_validate_json(message.payload) if is_fit else None
    except ValidationError:
        return None
