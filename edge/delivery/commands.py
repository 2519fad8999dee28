"""The one server of requests on `command/<name>`. A handler yields the replies to one request."""

import logging
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from pydantic import ValidationError

from farwatch.edge.delivery.broker import Connection, Receipt, Received
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import CameraCommand, ExpiringCommand, Reply

log = logging.getLogger(__name__)

ZONES_CHANGED = "its privacy zones are changing: ask again"
TOO_MANY = "this device has too many requests to answer: ask again in a few seconds"

_MAX_COMMAND_BYTES = 8192
_MOST_OPEN = 32

AnyCommand = TypeVar("AnyCommand", bound=CameraCommand)
Result = TypeVar("Result")
Replies = Iterator[Reply | Future[Any]]
"""A handler is resumed once the broker has its reply, or the future that it yields is done. It never waits itself."""


class Allowance:
    """Limits a rate over time, and lets `burst_s` seconds' worth go at once."""

    def __init__(self, per_minute: float, burst_s: float) -> None:
        self._cost_s, self._burst_s, self._paid_until = 60 / per_minute, burst_s, 0.0

    @property
    def is_spent(self) -> bool:
        return self._paid_until > time.monotonic() + self._burst_s

    def spend(self, count: int) -> None:
        self._paid_until = max(self._paid_until, time.monotonic()) + count * self._cost_s


class CommandServer:
    """Handlers run on the link's thread, and take turns. One reply is on its way at most, so no alert waits long."""

    def __init__(self, link: EventLink) -> None:
        self._link, self.device = link, link.device
        self._seen: deque[tuple[str, str]] = deque(maxlen=256)
        self._ready: deque[tuple[str, Replies]] = deque()
        self._open: set[Replies] = set()
        self._sent: tuple[Connection, Receipt] | None = None
        link.chores.append(self._advance)

    def room_for(self, request_id: str) -> int:
        """The most bytes that a reply may have."""
        connection = self._link.connection
        assert connection, "handlers run only while there is one"
        return connection.room_on(topics.topic(self.device, topics.REPLY, request_id))

    def serve(
        self,
        level: str,
        kind: type[AnyCommand],
        handler: Callable[[AnyCommand], Replies],
        forbidden_by: str | None = None,
    ) -> None:
        """A retained or malformed request is ignored. A `FarwatchError` from the handler is sent as the answer.

        `forbidden_by` is the key in `[commands]` that would allow the request, if it is not set.
        """

        def replies(command: AnyCommand) -> Replies:
            if forbidden_by:
                raise FarwatchError(f"commands.{forbidden_by} is not set in this device's config")
            if isinstance(command, ExpiringCommand):
                command.check_is_in_time()
            yield from handler(command)

        def receive(message: Received) -> None:
            if message.retained or not 0 < len(message.payload) <= _MAX_COMMAND_BYTES:
                return
            try:
                command = kind.model_validate_json(message.payload)
            except ValidationError:
                log.warning("ignored a command on %s: it must be JSON of %s", level, ", ".join(kind.model_fields))
                return
            if (level, command.id) in self._seen:
                return
            if len(self._open) >= _MOST_OPEN:
                refusal = Reply(id=command.id, ok=False, error=TOO_MANY).model_dump_json().encode()
                self._link.send(topics.topic(self.device, topics.REPLY, command.id), refusal)
                return
            if isinstance(command, ExpiringCommand):  # a challenge may be asked for again, and itself tells a replay
                self._seen.append((level, command.id))
            self._open.add(running := replies(command))
            self._resume(command.id, running)

        self._link.subscribe(topics.topic(self.device, level), receive)

    def _resume(self, request_id: str, replies: Replies) -> None:
        self._ready.append((request_id, replies))
        self._link.wake()

    def _advance(self, connection: Connection) -> None:
        if not self._ready or (self._sent and self._sent[0] is connection and not self._sent[1].done()):
            return
        request_id, replies = self._ready.popleft()
        try:
            step = next(replies, None)
        except FarwatchError as error:
            step = Reply(id=request_id, ok=False, error=str(error)[:500])
        except Exception:  # a bug in one handler must not cost the alerts their connection
            log.exception("a request could not be answered")
            step = Reply(id=request_id, ok=False, error="the device failed to answer: see its log")
        if isinstance(step, Reply):
            topic = topics.topic(self.device, topics.REPLY, request_id)
            self._sent = connection, connection.publish(topic, step.model_dump_json().encode())
            self._sent[1].add_done_callback(lambda _: self._link.wake())
            self._resume(request_id, replies)
        elif step:
            step.add_done_callback(lambda _: self._resume(request_id, replies))
        else:
            self._open.discard(replies)
        self._link.wake()


def result_of(future: Future[Result]) -> Generator[Future[Result], None, Result]:
    """For a handler, as in `result = yield from result_of(future)`."""
    yield future
    return future.result()
