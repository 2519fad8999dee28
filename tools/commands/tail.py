"""`farwatch tail`: a fleet's alerts on a terminal."""

import json
import logging
import signal
import sys
import time
from collections import OrderedDict
from typing import Annotated, Any, TypeVar

import typer

from farwatch.edge.delivery.broker import BrokerError, Connection, Received
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.payload import new_id
from farwatch.edge.system.backoff import Backoff
from farwatch.tools import options
from farwatch.tools.terminal import printable

log = logging.getLogger(__name__)

Value = TypeVar("Value")

_SESSION_S = 30 * 86400
_REMEMBERED = 10_000
_MAX_MESSAGE_BYTES = 1 << 16
# At QoS 0, states are not queued for a session, where they would crowd alerts out.
# Availability is asked for last, so that "offline" follows a dead camera's last health.
_ALERTS = {topics.EVENT: 1, topics.NOTICE: 1}
_STATES = {topics.HEALTH: 0, topics.AVAILABILITY: 0}


def main(
    broker_url: options.BrokerUrl,
    device: Annotated[str | None, typer.Option(help="Show only this device.")] = None,
    session: Annotated[
        str | None, typer.Option(help="Have the broker keep alerts under this name between runs.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only events and notices, as JSON lines.")] = False,
    username: options.Username = None,
    password_file: options.PasswordFile = None,
    ca_file: options.CaFile = None,
    cert_file: options.CertFile = None,
    key_file: options.KeyFile = None,
) -> None:
    """Show events, notices and changes of health as they come, until Ctrl-C."""
    options.check_name("--device", device)
    options.check_name("--session", session)
    settings = options.parse_broker(broker_url, username, password_file, ca_file, cert_file, key_file)
    printer = Printer(as_json=as_json)
    qualities = _ALERTS if as_json else _ALERTS | _STATES
    client_id = f"farwatch-tail-{session}" if session else f"fw-{new_id()[:20]}"

    def follow() -> None:
        with Connection(settings, client_id, session_s=_SESSION_S * bool(session), on_message=printer.show) as link:
            for level, qos in qualities.items():
                topic = topics.topic(device or "+", level)
                link.confirm(link.subscribe(topic, qos=qos), f"a subscription to {topic}")
            log.info("listening to %s", link.name)
            pauses.reset()
            link.lost.wait()
        if printer.output_closed:
            raise FarwatchError("the output was closed")
        log.warning("lost the broker, and trying again")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    pauses = Backoff(0.2, 30)
    try:
        follow()  # a broker that was never reached is an error, and one that went away is waited for
        while True:
            time.sleep(pauses.next())
            try:
                follow()
            except BrokerError as error:
                log.warning("%s", error)
    except KeyboardInterrupt:
        return


class Printer:
    """Prints each message once, and a device's health only when its state changes."""

    def __init__(self, *, as_json: bool) -> None:
        self.output_closed = False
        self._as_json = as_json
        self._latest: OrderedDict[object, object] = OrderedDict()

    def show(self, message: Received) -> None:
        try:
            line = self._line(message)
        except (ValueError, LookupError, TypeError, RecursionError):
            log.warning("skipped a malformed message on %r", message.topic)
            return
        try:
            if line:
                print(printable(line), flush=True)
        except OSError:
            self.output_closed = True
            sys.exit()  # ends the network thread before it acknowledges, so a session keeps the message

    def _line(self, message: Received) -> str | None:
        _, device, level = message.topic.split("/")
        if not message.payload or (self._as_json and level not in (topics.EVENT, topics.NOTICE)):
            return None
        if len(message.payload) > _MAX_MESSAGE_BYTES:
            raise ValueError("too long")
        if level == topics.AVAILABILITY:
            return self._if_changed(message.topic, f"{device} {message.payload.decode()}")
        fields = json.loads(message.payload)
        if level == topics.HEALTH:
            state = ": ".join(filter(None, (fields["state"], fields.get("reason"))))
            return self._if_changed(message.topic, "; ".join([f"{device} {state}", *fields.get("problems", ())]))
        if not self._if_changed((device, fields["id"]), "seen"):
            return None
        if self._as_json:
            return json.dumps(fields)
        when = f"{fields['time']}{'' if fields.get('time_trusted', True) else '?'}"
        return f"{when} {device} {fields['text'] if level == topics.NOTICE else self._describe(device, fields)}"

    def _describe(self, device: str, event: dict[str, Any]) -> str:
        x, y, width, height = event["box"]
        words = [f"{event['type']:6} {event['event'][:8]} score {event['score']:.3g} at {x},{y} size {width}x{height}"]
        if zones := event.get("zones"):
            words.append(f"in {', '.join(zones)}")
        if event.get("test"):
            words.append("(test)")
        last = self._latest.get(("seq", device), event["seq"])
        if (missed := event["seq"] - last - 1) > 0:
            words.append(f"({missed} messages missed)")
        self._if_changed(("seq", device), event["seq"])
        return " ".join(words)

    def _if_changed(self, key: object, value: Value) -> Value | None:
        changed = self._latest.pop(key, None) != value
        self._latest[key] = value
        if len(self._latest) > _REMEMBERED:
            self._latest.popitem(last=False)
        return value if changed else None
