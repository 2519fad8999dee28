"""A process with the daemon's outbox and uplink, fed with made-up events."""

import logging
import os
import random
import time

from farwatch.edge.delivery import link
from farwatch.edge.protocol.events import EventPicture
from farwatch.edge.protocol.payload import new_id
from support.broker import eventually
from support.delivery import linked, report_health
from support.messages import event


def run(folder, url, log_path, seed, events_per_s):
    """Log the stream and `seq` of each message once it is synced."""
    logging.disable(logging.WARNING)
    link._STEADY_S = 0  # or so many restarts of the broker would have it pause for half a minute
    chance, log = random.Random(seed), os.open(log_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    with linked(folder, url) as uplink:
        outbox = uplink.outbox
        while True:
            name = new_id()
            for kind in ("start", "update", "update", "end") if events_per_s else ():
                eventually(lambda: outbox.is_stored)
                pictures = [EventPicture(name, 1, chance.randbytes(20_000))] * (kind == "start")
                uplink.send([event(kind, event=name)], pictures=pictures)
                eventually(lambda: outbox.is_stored)
                if "wait in memory" not in str(outbox.problems):
                    os.write(log, f"{outbox.state.stream} {outbox.state.seq}\n".encode())
                time.sleep(chance.expovariate(events_per_s))
            report_health(uplink)
            time.sleep(0 if events_per_s else 0.2)
