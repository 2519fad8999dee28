import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.broker import Subscriber, eventually, mosquitto

# The daemon's own outbox and uplink, fed with made-up events. An id is printed once `send` has returned.
DEVICE = """
import sys, time
from pathlib import Path
from farwatch.edge.config import Config
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.uplink import Uplink
from farwatch.edge.protocol.events import Picture
from support.messages import event

config = Config.model_validate({"mqtt": {"url": sys.argv[1]}})
uplink = Uplink(config, config.mqtt, "cam", Outbox(Path(sys.argv[2]), config.outbox))
while sys.argv[3] == "produce":
    message = event()
    uplink.send([message], pictures=[Picture(message.id, 1, bytes(2000))])
    sys.stdout.write(message.id + "\\n")
    sys.stdout.flush()
    time.sleep(0.002)
while uplink.waiting:
    time.sleep(0.01)
"""


@pytest.mark.parametrize(("kills", "least"), [(2, 40), pytest.param(50, 1000, marks=pytest.mark.slow)])
def test_no_event_is_lost_through_kills_and_broker_restarts(tmp_path, kills, least):
    chance, accepted = random.Random(5), []
    with mosquitto(tmp_path) as broker, Subscriber(broker) as heard:
        command = [sys.executable, "-c", DEVICE, broker.url, tmp_path / "state"]
        tests = Path(__file__).parents[2]
        for _ in range(kills):
            with subprocess.Popen([*command, "produce"], cwd=tests, stdout=subprocess.PIPE, text=True) as device:
                accepted += [device.stdout.readline().strip() for _ in range(least // kills)]
                broker.stop()
                time.sleep(chance.uniform(0, 0.05))
                broker.start()
                time.sleep(chance.uniform(0, 0.3))
                device.kill()
                accepted += device.stdout.read().split()
        subprocess.run([*command, "drain"], cwd=tests, check=True, timeout=120)
        eventually(lambda: accepted[-1].encode() in b"".join(heard.payloads("event")[-99:]))

    deliveries = heard.json("event")
    arrivals = list({message["id"]: message for message in deliveries}.values())
    print(f"{len(accepted)} events, {kills} kills and broker restarts, {len(deliveries) - len(arrivals)} sent twice")
    assert [message["seq"] for message in arrivals] == list(range(1, len(arrivals) + 1))
    known = set(accepted)  # a kill may also fall between storing an event and printing its id
    assert [message["id"] for message in arrivals if message["id"] in known] == accepted
    assert len(set(heard.payloads("event"))) == len(arrivals), "a resend must be the same bytes"
