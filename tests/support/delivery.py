"""A device's outbox and uplink, with no camera."""

import contextlib
import json
from functools import partial

from farwatch.edge.config import Config
from farwatch.edge.config.delivery import OutboxSettings
from farwatch.edge.delivery.arming import Arming
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.outgoing import Queue
from farwatch.edge.delivery.uplink import Uplink
from support.broker import Subscriber, eventually
from support.messages import event


def opened(folder, **settings):
    return contextlib.closing(Outbox(folder, OutboxSettings(**settings)))


def stored(outbox, *events):
    outbox.add(events)
    eventually(lambda: outbox.is_stored)


def waiting(outbox, field="seq"):
    eventually(lambda: outbox.is_stored)
    return [json.loads(queued.message.payload).get(field) for queued in outbox.head(Queue.EVENTS, 10**6)]


def ends(count, **fields):
    """Messages that leave no event open."""
    return [event("end", **fields) for _ in range(count)]


@contextlib.contextmanager
def linked(folder, url, mqtt=None, **tables):
    config = Config.model_validate({"mqtt": {"url": url} | (mqtt or {})} | tables)
    arming = Arming(folder)
    attach = partial(arming.attach, allowed=config.commands.allow_disarm)
    with (
        contextlib.closing(Outbox(folder, config.outbox)) as outbox,
        contextlib.closing(Uplink(config, config.mqtt, "cam", outbox, attach)) as uplink,
    ):
        uplink.arming = arming
        yield uplink


def report_health(uplink):
    """The part of it that a subscriber reads."""
    state, outbox = uplink.outbox.state, uplink.outbox.health
    health = {"time": event().model_dump(mode="json")["time"], "stream": state.stream, "seq": state.seq}
    uplink.report_health(json.dumps(health | {"state": "watching", "outbox": outbox.model_dump()}).encode())


def retained(broker, level):
    """What a new subscriber is given."""
    with Subscriber(broker) as late:
        late.publish("sync", b"")
        eventually(lambda: late.payloads("sync"))
        return late.payloads(level)
