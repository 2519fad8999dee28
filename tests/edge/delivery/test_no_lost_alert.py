"""Made must equal arrived plus counted, and only damaged blocks may count any."""

import contextlib
import json
import multiprocessing
import os
import random
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery import link
from farwatch.tools.subscriber.alerts import AlertSubscriber
from support import tireless_device
from support.broker import eventually, mosquitto
from support.disks import blocks_with, small_disk, spoil

FAULTS = int(os.environ.get("FARWATCH_FAULTS", 60))
SEED = int(os.environ.get("FARWATCH_SEED", 5))
EVENTS_PER_FAULT = 20
KINDS = ("kill", "broker restart", "full disk", "damaged blocks", "subscriber restart")


def is_stopped(thread):
    with contextlib.suppress(OSError):  # it has just ended
        return "T (stopped)" in (thread / "status").read_text()


class Site:
    def __init__(self, folder, disk, broker):
        self.disk, self.broker, self.chance = disk, broker, random.Random(SEED)
        self.log, self.progress = folder / "made", folder / "progress"
        self.log.touch()
        self.arrivals, self.reported, self.destroyed, self.health = [], set(), set(), {}
        self.processes = multiprocessing.get_context("forkserver")
        self.processes.set_forkserver_preload(["farwatch.edge.delivery.uplink", "pytest"])
        self.listen()
        self.start()

    def start(self, events_per_s=200):
        arguments = self.disk.folder, self.broker.url, self.log, self.chance.random(), events_per_s
        self.device = self.processes.Process(target=tireless_device.run, args=arguments)
        self.device.start()

    def kill(self):
        assert self.device.is_alive()
        self.device.kill()
        self.device.join()

    def freeze(self):
        """Its other threads go on writing until one has taken the signal."""
        os.kill(self.device.pid, signal.SIGSTOP)
        threads = Path(f"/proc/{self.device.pid}/task")
        eventually(lambda: all(map(is_stopped, threads.iterdir())))

    def listen(self):
        settings = MqttSettings(url=self.broker.url)
        self.subscriber = AlertSubscriber(settings, "desk", self.take, self.note_gap, state=self.progress)
        self.subscriber.start()

    def take(self, message):
        if message.topic.endswith("/event"):
            self.arrivals.append(json.loads(message.payload))
        elif message.topic.endswith("/health"):
            self.health = json.loads(message.payload)

    def note_gap(self, gap):
        self.reported |= {(gap.stream, seq) for seq in range(gap.first, gap.last + 1)}

    def made(self):
        return {(stream, int(seq)) for stream, seq in map(str.split, self.log.read_text().splitlines())}

    def arrived(self):
        return {(message["stream"], message["seq"]) for message in list(self.arrivals)}

    def let_it_work(self):
        """Until more events are made or, where none can be synced, for a moment."""
        goal = self.log.read_bytes().count(b"\n") + self.chance.randint(5, 2 * EVENTS_PER_FAULT)
        given_up = time.monotonic() + (0.5 if (self.disk.folder / "filler").exists() else 30)
        eventually(lambda: self.log.read_bytes().count(b"\n") >= goal or time.monotonic() > given_up, 60)

    def suffer(self, fault):
        """An outage and a full disk often last into the next fault."""
        if self.chance.random() < 0.6:
            self.recover()
        if fault == "broker restart":
            self.broker.process.kill()
            self.broker.process.wait()
        elif fault == "full disk":
            self.disk.fill()
        elif fault == "subscriber restart":
            self.subscriber.close(30)
            self.let_it_work()
            self.listen()
        elif fault == "damaged blocks":
            self.freeze()
            self.damage()
            os.kill(self.device.pid, signal.SIGCONT)
        if fault == "kill" or (fault == "damaged blocks" and self.chance.random() < 0.7):
            self.kill()
            self.start()
        self.let_it_work()

    def damage(self):
        """One block with some of the latest messages, and one of SQLite's own first pages or any other in use."""
        path, seq = self.disk.folder / "outbox.sqlite", self.log.read_text().split()[-1]
        latest = blocks_with(path, f'"seq":{max(1, int(seq) - self.chance.randrange(10))},'.encode())
        others = self.chance.choice([range(13), blocks_with(path, b"event#")])
        held = spoil(path, [*latest[-1:], self.chance.choice(others)], self.chance.random())
        found = re.findall(rb'"seq":(\d+),[^{]*?"stream":"(\w+)"', held)
        self.destroyed |= {(stream.decode(), int(seq)) for seq, stream in found}

    def recover(self):
        self.disk.empty()
        if self.broker.process.poll() is not None:
            self.broker.start()

    def close(self):
        self.device.kill()
        self.device.join()
        self.subscriber.close()


@pytest.mark.slow
def test_no_event_is_lost_through_kills_forgetful_brokers_full_disks_and_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(link, "_STEADY_S", 0)
    with (
        small_disk(tmp_path / "disk", 32) as disk,
        mosquitto(tmp_path, "allow_anonymous true\npersistence false\nmax_queued_messages 1000") as broker,
        contextlib.closing(Site(tmp_path, disk, broker)) as site,
    ):
        site.let_it_work()
        faults = Counter()
        while faults.total() - faults["subscriber restart"] < FAULTS or len(site.made()) < EVENTS_PER_FAULT * FAULTS:
            faults[fault := site.chance.choice(KINDS)] += 1
            site.suffer(fault)
        site.recover()
        site.kill()
        site.start(events_per_s=0)
        made, began = site.made(), time.monotonic()
        # A gap that is only slow to fill is reported too, and then does not count.
        while made - site.arrived() - (site.reported & site.destroyed) and time.monotonic() < began + 240:
            time.sleep(0.2)

    arrived = made & site.arrived()
    counted = made & site.reported - arrived
    print(f"\n{dict(faults)}: {len(made)} made, {len(arrived)} arrived, {len(counted)} counted as lost")
    print(f"{len(made & site.destroyed)} lay in damaged blocks; the device dropped {site.health['outbox']['dropped']}")
    assert made == arrived | counted
    assert counted <= site.destroyed
    assert len({message["id"] for message in site.arrivals}) == len(site.arrivals) == len(site.arrived())
    started, ended = ({m["event"] for m in site.arrivals if m["type"] == kind} for kind in ("start", "end"))
    assert len(started - ended) <= len(site.reported - site.arrived()) + faults["damaged blocks"]
