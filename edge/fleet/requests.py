"""Checks signed requests, and sends their answers. A challenge makes each good only once, whatever the clock says."""

import base64
import logging
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import NamedTuple

from farwatch.edge.delivery.commands import ZONES_CHANGED, Allowance, CommandServer, Replies, result_of
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import AnswerPart, ChallengeCommand, ChallengeReply, RequestDocument, SignedCommand
from farwatch.edge.protocol.documents import unseal
from farwatch.edge.protocol.payload import Payload, new_id

log = logging.getLogger(__name__)

_CHALLENGE_S = 120.0
_MOST_CHALLENGES = 256  # more than the allowance admits in that time
_PER_MINUTE = 60
_PART_BYTES = 6000  # an alert may have to wait behind one part
_PART_OVERHEAD_BYTES = 180


class Request:
    """One that is signed by a trusted key. Any thread may answer it."""

    def __init__(self, document: RequestDocument, received: float) -> None:
        self.document, self.received = document, received
        """The time is by `time.monotonic`."""
        self.answered = Future[tuple[bytes, Callable[[], bool]]]()
        self.delivered = threading.Event()

    def answer(self, answer: Payload, may_leave: Callable[[], bool] = lambda: True) -> None:
        """`may_leave` is asked before each part is sent."""
        self.answered.set_result((zlib.compress(answer.model_dump_json().encode()), may_leave))


class _Unchecked(NamedTuple):
    check: Callable[[], Request]
    checked: Future[Request]


class SignedRequests:
    def __init__(self, public_keys: Callable[[], Collection[str]]) -> None:
        self._public_keys, self._run = public_keys, new_id()
        self._allowance = Allowance(_PER_MINUTE, burst_s=60)
        self._challenges: dict[str, tuple[str, float]] = {}
        self._inbox = deque[_Unchecked]()

    def attach(self, server: CommandServer) -> None:
        server.serve(topics.CHALLENGE, ChallengeCommand, self._challenge)
        server.serve(topics.SIGNED, SignedCommand, lambda command: self._answer(server, command))

    def take(self) -> list[Request]:
        """On the thread that reads key changes, and after it has, so that a key that was just revoked cannot ask."""
        taken = []
        while self._inbox:
            check, checked = self._inbox.popleft()
            try:
                taken.append(check())
                checked.set_result(taken[-1])
            except InputError as error:
                checked.set_exception(error)
        return taken

    def _challenge(self, command: ChallengeCommand) -> Replies:
        if self._allowance.is_spent:
            return
        self._allowance.spend(1)
        challenge, _ = self._challenges.setdefault(command.id, (new_id(), time.monotonic() + _CHALLENGE_S))
        if len(self._challenges) > _MOST_CHALLENGES:
            del self._challenges[next(iter(self._challenges))]
        yield ChallengeReply(id=command.id, ok=True, challenge=challenge, run=self._run)

    def _answer(self, server: CommandServer, command: SignedCommand) -> Replies:
        challenge, good_until = self._challenges.pop(command.id, ("", 0))
        received = time.monotonic()
        if received >= good_until:
            if self._allowance.is_spent:
                return
            self._allowance.spend(1)
            raise InputError("its challenge is spent or unknown, so it is a replay, or it came too late")

        def check() -> Request:
            envelope = command.model_dump_json().encode()
            document = unseal(envelope, RequestDocument, server.device, self._public_keys()).document
            if document.challenge != challenge:
                raise InputError("it answers another challenge, so it is a replay")
            log.info("%r asks for: %s", document.author, document.action)
            return Request(document, received)

        self._inbox.append(unchecked := _Unchecked(check, Future()))
        request = yield from result_of(unchecked.checked)
        data, may_leave = yield from result_of(request.answered)
        room = server.room_for(command.id) - _PART_OVERHEAD_BYTES
        size = max(1, min(_PART_BYTES, room * 3 // 4))
        starts = range(0, len(data), size)
        for number, start in enumerate(starts):
            if not may_leave():
                raise FarwatchError(ZONES_CHANGED)
            piece = base64.b64encode(data[start : start + size]).decode()
            yield AnswerPart(id=command.id, ok=True, part=number, parts=len(starts), data=piece)
        request.delivered.set()
