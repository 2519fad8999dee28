import re

import cv2
import pytest

from farwatch.tools.cli import main
from support.broker import Subscriber, eventually, mosquitto


def test_the_demo_finds_the_walker_saves_a_picture_and_publishes(tmp_path, capsys):
    with mosquitto(tmp_path) as broker, Subscriber(broker) as subscriber:
        assert main(["demo", "--out", str(tmp_path / "demo.jpg"), "--broker", broker.url]) == 0
        eventually(lambda: any(message["type"] == "end" for message in subscriber.json("event")))
    printed = capsys.readouterr().out
    assert "with 0 false events" in printed
    assert re.findall(r"^(start|update|end) ", printed, re.M) == [m["type"] for m in subscriber.json("event")]
    assert subscriber.json("event")[-1]["level"] == "confirmed"
    rises = sum("confirms" in message for message in subscriber.json("event"))
    assert len(subscriber.payloads("snapshot")) == 1 + rises
    assert cv2.imread(str(tmp_path / "demo.jpg")).shape[1] >= 960


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("--out demo.txt", ".jpg or .png"), ("--out no/demo.jpg", "cannot write"), ("--broker ftp://127.0.0.1", "mqtt")],
)
def test_a_bad_option_is_refused_before_the_run(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
