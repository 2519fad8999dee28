"""A real mosquitto for a test, and a subscriber that remembers what it heard."""

import json
import time

from paho.mqtt.client import CallbackAPIVersion, Client

from farwatch.tools.bench.loopback import HOST, Mosquitto
from support import needs


def mosquitto(folder, settings="allow_anonymous true"):
    """Start a broker on a free loopback port. Use it in a `with`; it has `url`, `port`, `stop()` and `start()`."""
    return Mosquitto(needs.program("mosquitto", "apt-get install mosquitto"), folder, settings)


def eventually(condition, timeout=30):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return value


class Subscriber:
    """Hears every topic through a persistent session, so it misses nothing when the broker restarts."""

    def __init__(self, broker, login=None):
        self.messages = []
        subscribed = []
        self.client = Client(CallbackAPIVersion.VERSION2, f"test-{time.monotonic_ns()}", clean_session=False)
        if login:
            self.client.username_pw_set(*login)
        self.client.reconnect_delay_set(0.05, 0.2)
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        self.client.on_subscribe = lambda *_: subscribed.append(True)
        self.client.connect(HOST, broker.port)
        self.client.subscribe("#", qos=1)
        self.client.loop_start()
        eventually(lambda: subscribed)

    def payloads(self, level):
        """The payloads so far on topics that have this level, such as "event" or "snapshot"."""
        return [bytes(message.payload) for message in list(self.messages) if level in message.topic.split("/")]

    def json(self, level):
        return [json.loads(payload) for payload in self.payloads(level)]

    def publish(self, topic, payload, retain=False):
        self.client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(10)

    def catch_up(self, prefix=""):
        """Wait until it has heard, and acknowledged, all that the broker has taken so far."""
        mark = str(time.monotonic_ns()).encode()
        self.publish(f"{prefix}sync", mark)
        eventually(lambda: mark in self.payloads("sync"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()
