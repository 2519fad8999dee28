"""One connection to the broker. This is the only module that knows paho, and no paho type leaves it."""

import logging
import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.login import public_url, scheme_of
from farwatch.edge.delivery.size_limit import SizeLimit
from farwatch.edge.errors import FarwatchError, InputError

log = logging.getLogger(__name__)

ANSWER_TIMEOUT_S = 15.0
TOO_LARGE = "Packet too large"

_V5, _V311 = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311
# Some older brokers just hang up on MQTT 5. So does one that is restarting, hence the second try.
_VERSIONS_TO_TRY = {"auto": (_V5, _V5, _V311), "5": (_V5,), "3.1.1": (_V311,)}
_PUBLISH_HEADER_BYTES = 10
_MAX_INCOMING_BYTES = 32 << 20  # paho holds a whole message in memory, and MQTT allows 256 MB

Receipt = Future[str | None]
"""Resolves to None when the broker accepts a request, or to its reason for refusing. On a lost link, never."""


class BrokerError(FarwatchError):
    """The broker cannot be reached, or does not answer."""


class RefusedError(BrokerError):
    """The broker is there, but the login or a certificate was not accepted."""


class LostError(BrokerError):
    """A connection that worked has ended."""


class _HandshakeError(BrokerError):
    """The broker may speak another version of MQTT."""


class Received(NamedTuple):
    topic: str
    payload: bytes
    retained: bool


class Will(NamedTuple):
    topic: str
    payload: bytes


class _Client(Client):
    on_end: Callable[[str | None], None]
    """Unlike `on_disconnect`, this is also called when an exception ends the network thread, with its cause."""

    def loop_forever(self, timeout: float = 1.0, retry_first_connection: bool = False) -> MQTTErrorCode:
        failure = None
        try:
            super().loop_forever(timeout, retry_first_connection)
        except FarwatchError as error:
            failure = str(error)
        except Exception:  # such as mosquitto's answer to a message over its message_size_limit, which paho rejects
            log.exception("the connection to the broker failed")
        self.on_end(failure)
        # With these reference cycles, paho's wake-up sockets would stay open until some later collection.
        del self.on_end
        self.on_connect = self.on_message = self.on_publish = self.on_subscribe = None
        return MQTTErrorCode.MQTT_ERR_SUCCESS


def check_secrets(settings: MqttSettings) -> None:
    """Raise `InputError` if the password or a certificate cannot be loaded."""
    settings.login()
    _tls_context(settings)


class Connection:
    """Connected from creation until `lost`. It never reconnects or resends: what to send again is its owner's choice.

    `on_message` and `on_lost` run on the network thread. A message is acknowledged once `on_message` has returned.
    If that raises `FarwatchError`, the connection ends instead, and `failure` says why.
    With `session_s`, the broker keeps subscriptions and queues their messages for that long after the link ends.
    """

    def __init__(
        self,
        settings: MqttSettings,
        client_id: str,
        *,
        will: Will | None = None,
        session_s: int = 0,
        size_limit: SizeLimit | None = None,
        on_message: Callable[[Received], object] = lambda _: None,
        on_lost: Callable[[], None] = lambda: None,
    ) -> None:
        self.name = public_url(settings.url)
        self.lost = threading.Event()
        self.failure: str | None = None
        self._size_limit = size_limit or SizeLimit()
        self._unanswered_sizes: dict[Receipt, int] = {}
        self._on_message, self._on_lost = on_message, on_lost
        self._receipts: dict[int, Receipt] = {}
        *earlier, last = _VERSIONS_TO_TRY[settings.version]
        for version in earlier:
            try:
                self._connect(settings, client_id, version, will, session_s)
            except _HandshakeError:
                continue
            return
        self._connect(settings, client_id, last, will, session_s)

    @property
    def reports_refusals(self) -> bool:
        """MQTT 3.1.1 acknowledges even a message that the broker's ACL discards."""
        return self._client.protocol == _V5

    @property
    def max_in_flight(self) -> int:
        return int(getattr(self._limits, "ReceiveMaximum", 65535))

    @property
    def largest_unanswered(self) -> int:
        return max(self._unanswered_sizes.copy().values(), default=0)

    def room_on(self, topic: str) -> int:
        """The largest payload that the broker is thought to take."""
        limit = min(getattr(self._limits, "MaximumPacketSize", 1 << 28), self._size_limit.bytes)
        return int(limit) - len(topic) - _PUBLISH_HEADER_BYTES

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> Receipt:
        """Send with QoS 1."""
        if len(payload) > self.room_on(topic):
            refused: Receipt = Future()
            refused.set_result(TOO_LARGE)
            return refused
        receipt = self._receipt(self._client.publish(topic, payload, qos=1, retain=retain).mid)
        sizes, limit = self._unanswered_sizes, self._size_limit
        sizes[receipt] = len(topic) + len(payload) + _PUBLISH_HEADER_BYTES
        receipt.add_done_callback(lambda answered: limit.note_answered(sizes.pop(answered)))
        return receipt

    def subscribe(self, *topics: str, qos: int = 1) -> Receipt:
        if self._client.protocol == _V5:
            options = SubscribeOptions(qos, retainAsPublished=True)
            _, number = self._client.subscribe([(topic, options) for topic in topics])
        else:
            _, number = self._client.subscribe([(topic, qos) for topic in topics])
        return Future() if number is None else self._receipt(number)

    def unsubscribe(self, topic: str) -> None:
        self._client.unsubscribe(topic)

    def await_answer(self, receipt: Receipt, what: str, timeout_s: float = ANSWER_TIMEOUT_S) -> str | None:
        deadline = time.monotonic() + timeout_s
        while not wait([receipt], 0.1).done:
            if self.lost.is_set() or time.monotonic() > deadline:
                raise BrokerError(self.failure or f"{self.name} did not acknowledge {what}")
        return receipt.result()

    def confirm(self, receipt: Receipt, what: str, timeout_s: float = ANSWER_TIMEOUT_S) -> None:
        """Wait for a receipt, and raise unless the broker accepted."""
        if refusal := self.await_answer(receipt, what, timeout_s):
            raise RefusedError(f"{self.name} refused {what}: {refusal}")

    def close(self) -> None:
        """Say goodbye, so that the broker discards the will. A dead link is not waited for."""
        self._client.disconnect()
        if not self.lost.wait(0.5):
            self.abort()

    def abort(self) -> None:
        """Cut the link, so that the broker publishes the will. What the kernel has yet to send is discarded."""
        link = self._client.socket()
        if isinstance(link, socket.socket):
            try:
                link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                socket.socket.shutdown(link, socket.SHUT_RDWR)  # beneath TLS, which the network thread is using
            except OSError:
                self.lost.set()

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(
        self, settings: MqttSettings, client_id: str, version: MQTTProtocolVersion, will: Will | None, session_s: int
    ) -> None:
        client = self._client = _new_client(settings, client_id, version, will, session_s)
        answered = threading.Event()
        answers: list[ReasonCode] = []

        def on_connect(_client: Client, _data: Any, _flags: Any, reason: ReasonCode, limits: Properties | None) -> None:
            self._limits = limits
            answers.append(reason)
            answered.set()

        def on_end(failure: str | None) -> None:
            self.failure = failure
            answered.set()
            if answers and not answers[0].is_failure:
                # paho closes its wake-up sockets only when it is freed, and this object may be kept for long.
                self._client = _Client(CallbackAPIVersion.VERSION2, protocol=version)
                self.lost.set()
                self._on_lost()

        client.on_connect, client.on_end, client.on_message = on_connect, on_end, self._receive
        client.on_publish = lambda _client, _data, number, reason, _: self._resolve(number, reason)
        client.on_subscribe = lambda _client, _data, number, reasons, _: self._resolve(number, max(reasons))
        _open_socket(client, settings, session_s)
        client.loop_start()
        if not answered.wait(ANSWER_TIMEOUT_S):
            self.abort()
            raise BrokerError(f"{self.name} does not answer as an MQTT broker")
        if not answers:
            wants = "a client certificate" if scheme_of(settings.url) == "mqtts" else "TLS (mqtts://)"
            raise _HandshakeError(f"{self.name} hung up before the login; it may want {wants}")
        if answers[0] == "Unsupported protocol version":
            raise _HandshakeError(f'{self.name} does not speak this version of MQTT; set mqtt.version = "auto"')
        if answers[0].is_failure:
            busy = answers[0].getName() in ("Server unavailable", "Server busy")
            refusal = f"{self.name} refused the login: {answers[0]}"
            raise BrokerError(refusal) if busy else RefusedError(refusal + settings.doubt())

    def _receipt(self, number: int) -> Receipt:
        receipt = self._receipts.setdefault(number, Future())  # the answer may have come first
        receipts = self._receipts
        receipt.add_done_callback(lambda _: receipts.pop(number))
        return receipt

    def _resolve(self, number: int, reason: ReasonCode) -> None:
        self._receipts.setdefault(number, Future()).set_result(str(reason) if reason.is_failure else None)

    def _receive(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        try:
            self._on_message(Received(message.topic, bytes(message.payload), bool(message.retain)))
        except FarwatchError:
            raise
        except Exception:  # unacknowledged, it would come again for ever
            log.exception("a message from the broker could not be handled")


def _new_client(
    settings: MqttSettings, client_id: str, version: MQTTProtocolVersion, will: Will | None, session_s: int
) -> _Client:
    clean = None if version == _V5 else not session_s
    client = _Client(CallbackAPIVersion.VERSION2, client_id, clean, protocol=version, reconnect_on_failure=False)
    client.connect_timeout = ANSWER_TIMEOUT_S
    username, password = settings.login()
    if username:
        client.username_pw_set(username, password)
    if context := _tls_context(settings):
        client.tls_set_context(context)
    if will:
        client.will_set(will.topic, will.payload, qos=1, retain=True)
    return client


def _open_socket(client: Client, settings: MqttSettings, session_s: int) -> None:
    name = public_url(settings.url)
    session: dict[str, Any] = {}
    if client.protocol == _V5:
        session = {"clean_start": not session_s, "properties": Properties(PacketTypes.CONNECT)}  # type: ignore[no-untyped-call]
        session["properties"].SessionExpiryInterval = session_s
        session["properties"].MaximumPacketSize = _MAX_INCOMING_BYTES
    try:
        client.connect(*settings.address, settings.keepalive_s, **session)
        if isinstance(link := client.socket(), socket.socket):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or an event waits for an earlier packet's ACK
    except ssl.SSLCertVerificationError as error:
        fix = "check mqtt.ca_file, the host name and this device's clock"
        raise RefusedError(f"the certificate of {name} is not trusted: {error.verify_message}; {fix}") from None
    except ssl.SSLError as error:
        raise BrokerError(f"TLS with {name} failed: {error.reason or error.strerror}") from None
    except (OSError, UnicodeError) as error:
        raise BrokerError(f"cannot reach {name}: {getattr(error, 'strerror', None) or error}") from None


def _tls_context(settings: MqttSettings) -> ssl.SSLContext | None:
    if scheme_of(settings.url) != "mqtts":
        return None
    loading = "ca_pem" if settings.ca_pem and not settings.ca_file else f"ca_file {settings.ca_file}"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file, cadata=settings.ca_pem)
        # Python 3.13 turns this on, and so refuses an authority with no key usage, as mosquitto-tls(7) makes them.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.cert_file:
            loading = f"cert_file {settings.cert_file} and its key, which must have no passphrase"
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except (OSError, TypeError) as error:  # TypeError: text that is not ASCII
        cause = getattr(error, "strerror", None) or error
        if isinstance(error, ssl.SSLError) and error.reason != "KEY_VALUES_MISMATCH":
            cause = f"give whole PEM text in UTF-8, with LF or CRLF line ends; an empty or DER file fails too ({cause})"
        raise InputError(f"cannot load {loading}: {cause}") from None
    return context
