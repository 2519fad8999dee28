import contextlib
import json
from concurrent.futures import Future

import pytest

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery import commands
from farwatch.edge.delivery.commands import CommandServer
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.protocol.commands import CameraCommand, Reply
from support.broker import eventually


@pytest.fixture
def serve(broker, heard):
    """Start a server with one handler, and return a function that asks it."""
    with contextlib.closing(EventLink(MqttSettings(url=broker.url), "cam")) as link:

        def serve(handler):
            CommandServer(link).serve("command/try", CameraCommand, handler)
            link.start()
            eventually(lambda: link.hears)
            return lambda name: heard.publish("farwatch/cam/command/try", json.dumps({"id": name}))

        yield serve


def test_a_request_that_waits_holds_up_no_other_and_too_many_are_refused_at_once(serve, heard, monkeypatch):
    def handle(command):
        if command.id.startswith("slow"):
            yield released
        yield Reply(id=command.id, ok=True)

    monkeypatch.setattr(commands, "_MOST_OPEN", 3)
    released, ask = Future(), serve(handle)
    for name in ("slow1", "quick"):
        ask(name)
    eventually(lambda: heard.json("quick"))
    for number in range(2, 9):
        ask(f"slow{number}")
    assert eventually(lambda: heard.json("slow8"))[0]["error"] == commands.TOO_MANY
    assert heard.json("slow1") == []
    released.set_result(None)
    assert eventually(lambda: heard.json("slow1"))[0]["ok"]


def test_a_bug_in_a_handler_is_answered_and_costs_no_connection(serve, heard):
    def handle(command):
        if command.id == "unlucky":
            raise KeyError
        yield Reply(id=command.id, ok=True)

    ask = serve(handle)
    for name in ("unlucky", "next"):
        ask(name)
    assert eventually(lambda: heard.json("next"))[0]["ok"]
    assert ("see its log" in heard.json("unlucky")[0]["error"], heard.payloads("availability")) == (True, [b"online"])
