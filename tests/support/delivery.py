"""A device's outbox and uplink, with no camera."""

import contextlib
import json
from functools import partial

from farwatch.edge.config import Config
from farwatch.edge.delivery.arming import Arming
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.uplink import Uplink
from farwatch.edge.evidence.store import EvidenceStore
from farwatch.edge.protocol.events import EventPicture
from support.broker import Subscriber, eventually
from support.messages import event


@contextlib.contextmanager
def opened(folder, config=None, **settings):
    config = config or Config(outbox=settings)
    store = EvidenceStore(folder, config)
    with contextlib.closing(Outbox(folder, config.outbox, store)) as outbox, contextlib.closing(store):
        yield outbox


def stored(outbox, *events):
    outbox.add(events)
    eventually(lambda: outbox.is_stored)


def waiting(outbox, field="seq"):
    eventually(lambda: outbox.is_stored)
    return [json.loads(queued.message.payload).get(field) for queued in outbox.head("events", 10**6)]


def ends(count, **fields):
    """Messages that leave no event open."""
    return [event("end", **fields) for _ in range(count)]


@contextlib.contextmanager
def linked(folder, url, mqtt=None, privacy_zones=frozenset, **tables):
    config = Config.model_validate({"mqtt": {"url": url} | (mqtt or {})} | tables)
    arming = Arming(folder)
    services = [partial(arming.attach, allowed=config.commands.allow_disarm)]
    with opened(folder, config) as outbox:
        uplink = Uplink(config, config.mqtt, "cam", outbox, services=services, zones=lambda: frozenset(privacy_zones()))
        uplink.arming = arming
        with contextlib.closing(uplink):
            yield uplink
        for link in (uplink._link, uplink._pictures):  # `close` leaves a slow one to the end of the process
            link._worker.join(30)


def picture(number=1, content=b"jpeg"):
    """Of the event with that number."""
    return EventPicture(f"{number:032x}", 1, content)


def report_health(uplink):
    """The part of it that a subscriber reads."""
    state, outbox = uplink.outbox.state, uplink.outbox.health
    health = {"time": event().model_dump(mode="json")["time"], "stream": state.stream, "seq": state.seq}
    uplink.report_health(json.dumps(health | {"state": "watching", "outbox": outbox.model_dump()}).encode())


def retained(broker, level):
    """What a new subscriber is given."""
    with Subscriber(broker) as late:
        late.catch_up()
        return late.payloads(level)
