"""The one loop that connects to the broker, and connects again."""

import threading
import time

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection, LostError, Received, RefusedError, Will
from farwatch.edge.delivery.size_limit import SizeLimit
from farwatch.edge.errors import FarwatchError
from farwatch.edge.system.threads import Backoff, Worker

_TURN_S = 0.5
_STEADY_S = 5.0  # a connection that lasted this long earns a quick retry
_LINGER_S = 30.0  # then a connection that is not wanted closes, and costs an idle device nothing


class Link:
    """Holds a connection, on a thread of its own, for as long as one is wanted. A subclass says what to do with it."""

    def __init__(
        self,
        name: str,
        settings: MqttSettings,
        client_id: str,
        *,
        will: Will | None = None,
        session_s: int = 0,
        longest_pause_s: float = 30,
    ) -> None:
        self.connection: Connection | None = None
        self.fault: str | None = None
        """Why there is no connection."""
        self.attempted = threading.Event()
        """Set once the first connection has been made, or has failed."""
        self._settings, self._client_id, self._will, self._session_s = settings, client_id, will, session_s
        # A TLS handshake costs kilobytes, so a broker that says no is asked less often than one that is away.
        self._when_away, self._when_refused = Backoff(0.1, longest_pause_s), Backoff(0.5, 20 * longest_pause_s)
        self._size_limit = SizeLimit()
        self._woken, self._retry, self._stopping = threading.Event(), threading.Event(), threading.Event()
        self._worker = Worker(name, self._run, restart=True)

    @property
    def connected(self) -> bool:
        return self.connection is not None

    @property
    def problems(self) -> list[str]:
        return list(filter(None, [self._worker.problem]))

    def start(self) -> None:
        self._worker.start()

    def wake(self) -> None:
        """There may be work."""
        self._woken.set()

    def retry_now(self) -> None:
        """Cut any pause short, because someone may have mended its cause."""
        self._retry.set()
        self.wake()

    def close(self, timeout_s: float = 2) -> None:
        wait_s = timeout_s if self.connected else 0.1  # a connection that is being made says nothing more
        self._stopping.set()
        self.retry_now()
        if self._worker.is_alive():
            self._worker.join(wait_s)

    def _is_wanted(self) -> bool:
        return True

    def _greet(self, connection: Connection) -> None:
        """Called first on each connection."""

    def _advance(self, connection: Connection) -> None:
        """Called at each `wake`, and twice a second."""

    def _hear(self, message: Received) -> None:
        """Called on the network thread."""

    def _leave(self, connection: Connection) -> None:
        connection.close()

    def _fail(self, error: FarwatchError) -> None:
        self.fault = str(error)

    def _check_still_up(self, connection: Connection) -> None:
        if connection.lost.is_set():
            if self._size_limit.note_loss(connection.largest_unanswered):
                self._when_away.reset()
            raise LostError(connection.failure or "the broker's connection was lost")

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            if not self._is_wanted():
                self._woken.wait(_TURN_S)
                continue
            try:
                self._serve(self._connect())
            except FarwatchError as error:
                self._fail(error)
                self.attempted.set()
                self._retry.wait((self._when_refused if isinstance(error, RefusedError) else self._when_away).next())
                self._retry.clear()

    def _connect(self) -> Connection:
        try:
            return Connection(
                self._settings,
                self._client_id,
                will=self._will,
                session_s=self._session_s,
                size_limit=self._size_limit,
                on_message=self._hear,
                on_lost=self.wake,
            )
        except FarwatchError:
            self._size_limit.note_loss(0)
            raise

    def _serve(self, connection: Connection) -> None:
        began = wanted_at = time.monotonic()
        try:
            if self._stopping.is_set():
                return
            self._greet(connection)
            self.connection, self.fault = connection, None
            self.attempted.set()
            while not self._stopping.is_set() and time.monotonic() < wanted_at + _LINGER_S:
                self._woken.clear()
                self._advance(connection)
                self._check_still_up(connection)
                self._woken.wait(_TURN_S)
                if self._is_wanted():
                    wanted_at = time.monotonic()
        finally:
            if time.monotonic() > began + _STEADY_S:
                self._when_away.reset()
                self._when_refused.reset()
            self._leave(connection)
            self.connection = None
