"""`farwatch tail`: a fleet's alerts on a terminal."""

import contextlib
import json
import logging
import signal
import threading
from collections import OrderedDict
from typing import Annotated

import typer

from farwatch.edge.delivery.broker import Received
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import MarkedEvent, Message, Notice
from farwatch.edge.protocol.health import Health
from farwatch.edge.protocol.payload import new_id
from farwatch.tools import options
from farwatch.tools.mqtt.parsing import parse
from farwatch.tools.subscriber.alerts import AlertSubscriber
from farwatch.tools.subscriber.progress import Gap, state_dir_for
from farwatch.tools.terminal import printable

log = logging.getLogger(__name__)

_REMEMBERED = 10_000


def main(
    broker_url: options.BrokerUrl,
    device: Annotated[str | None, typer.Option(help="Show only this device.")] = None,
    session: Annotated[str | None, typer.Option(help="Under this name, carry on where the last run stopped.")] = None,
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
    client_id = f"farwatch-tail-{session}" if session else f"fw-{new_id()[:20]}"
    state = state_dir_for("tail", settings) / f"{session}.sqlite" if session else None
    subscriber = AlertSubscriber(settings, client_id, printer.show, printer.show_gap, state=state, device=device)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.closing(subscriber), contextlib.suppress(KeyboardInterrupt):
        subscriber.start()
        subscriber.attempted.wait()
        if fault := subscriber.fault:  # a broker that was never reached is an error, and one that left is waited for
            raise FarwatchError(fault)
        while not printer.output_closed.wait(0.2):
            earlier, fault = fault, subscriber.fault
            if fault and fault != earlier:
                log.warning("%s; trying again", fault)
        raise FarwatchError("the output was closed")


class Printer:
    """Prints each alert, and a device's health only when its state changes."""

    def __init__(self, *, as_json: bool) -> None:
        self.output_closed = threading.Event()
        self._as_json = as_json
        self._latest: OrderedDict[str, str] = OrderedDict()

    def show(self, message: Received) -> None:
        try:
            line = self._line(message)
        except ValueError:
            log.warning("skipped a malformed message on %r", message.topic)
            return
        if line:
            self._print(line)

    def show_gap(self, gap: Gap) -> None:
        line = f"{gap.device}: {gap.last - gap.first + 1} messages missed (seq {gap.first} to {gap.last})"
        if self._as_json:
            log.warning("%s", printable(line))
        else:
            self._print(line)

    def _print(self, line: str) -> None:
        try:
            print(printable(line), flush=True)
        except OSError:
            self.output_closed.set()
            raise FarwatchError("the output was closed") from None  # so that a session keeps the message

    def _line(self, message: Received) -> str | None:
        _, device, level = message.topic.split("/")
        if not message.payload or (self._as_json and level not in (topics.EVENT, topics.NOTICE)):
            return None
        if level == topics.AVAILABILITY:
            if message.payload not in (topics.ONLINE, topics.OFFLINE):
                raise ValueError("it is neither online nor offline")
            return self._if_changed(message.topic, f"{device} {message.payload.decode()}")
        if level == topics.HEALTH:
            health = parse(Health, device, message.payload)
            state = ": ".join(filter(None, (health.state, health.reason)))
            return self._if_changed(message.topic, "; ".join([f"{device} {state}", *health.problems]))
        header = parse(Message, device, message.payload)
        if self._as_json:
            return json.dumps(json.loads(message.payload))  # on one line, and with any fields of a later version
        when = header.model_dump(mode="json")["time"] + ("" if header.time_trusted else "?")
        if level == topics.NOTICE:
            return f"{when} {device} {parse(Notice, device, message.payload).text}"
        return f"{when} {device} {self._describe(parse(MarkedEvent, device, message.payload))}"

    @staticmethod
    def _describe(event: MarkedEvent) -> str:
        x, y, width, height = event.box
        words = [f"{event.type:6} {event.event[:8]} score {event.score:.3g} at {x},{y} size {width}x{height}"]
        if event.level != "confirmed" or event.confirms:
            words.append(f"({event.level})")
        if event.zones:
            words.append(f"in {', '.join(event.zones)}")
        if event.test:
            words.append("(test)")
        return " ".join(words)

    def _if_changed(self, key: str, value: str) -> str | None:
        changed = self._latest.pop(key, None) != value
        self._latest[key] = value
        if len(self._latest) > _REMEMBERED:
            self._latest.popitem(last=False)
        return value if changed else None
