import contextlib
import random
import subprocess
import threading
import time

import pytest

from farwatch.tools.bench.loopback import HOST
from farwatch.tools.cli import main
from support.broker import eventually
from support.console import ask
from support.daemon import farwatch
from support.frigate import frigate
from support.people import Cameras, webhook


@contextlib.contextmanager
def started(command, *arguments):
    """Yield the process, once it listens. It has the console's `address`, if it serves one."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with farwatch(command, "--no-identify", *arguments, **pipes) as process:
        assert any("listening to" in line for line in process.stderr)
        if command != "notify":
            process.address = process.stdout.readline().split()[-1]
        yield process


@contextlib.contextmanager
def collecting(scheme="json"):
    posts = []
    with webhook(lambda post: (posts.append(post) or 200, {})) as url:
        yield url.replace("json", scheme), posts


def test_webhooks_and_frigate_are_tried_and_no_url_is_shown(tmp_path, capsys):
    with collecting("http") as (url, posts), frigate([], ("admin", "right")) as nvr:
        routes = f'[routes.a]\nwebhook = "{url}/hunter2"\nfrigate = "http://admin:hunter2@{nvr.address}"'
        (tmp_path / "routes.toml").write_text(routes)
        assert main(["notify", "--test", f"--routes={tmp_path}/routes.toml"]) == 1
    assert [(post["type"], post["test"]) for post in posts] == [("start", True), ("end", True)]
    lines = ["ok      routes.a.webhook", "failed  routes.a.frigate: it answered 401 Unauthorized"]
    assert capsys.readouterr().out.splitlines() == lines


def test_a_hub_needs_a_broker(capsys):
    assert main(["hub", "--to", f"json://{HOST}:9/"]) == 2
    assert "give BROKER_URL" in capsys.readouterr().err


@pytest.mark.slow
def test_side_by_side_only_one_half_publishes_and_the_hub_takes_over_both(tmp_path, broker, heard, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    cameras = Cameras(heard)
    with collecting() as (url, pushes):
        with started("console", broker.url, "--port=0") as console, started("notify", broker.url, "--to", url) as relay:
            cameras.alert()
            (entry,) = eventually(lambda: pushes and ask(console.address, "/api/alerts").json)
            relay.terminate()
            assert relay.wait(30) == 0
        cameras.alert()
        cameras.alert("gate")
        with started("hub", broker.url, "--port=0", "--to", url) as hub:
            eventually(lambda: len(pushes) == 2 and len(heard.json("alert")) >= 3)
            assert hub.address.partition("?")[2] == console.address.partition("?")[2]
            assert len(ask(hub.address, "/api/alerts").json) == 3
            hub.terminate()
            assert hub.wait(30) == 0
    assert [push["title"] for push in pushes] == ["Movement at mast", "Movement at gate"]
    assert [(alert["type"], alert["incident"] == entry["incident"]) for alert in heard.json("alert")] == [
        ("start", True),
        ("update", True),
        ("start", False),
    ]


@pytest.mark.slow
def test_kills_at_any_moment_lose_no_alert(tmp_path, broker, heard):
    cameras, names, is_done, chance = Cameras(heard), [], threading.Event(), random.Random(0)

    def keep_sending():
        while not is_done.wait(0.005):
            names.append(cameras.alert(f"cam-{len(names)}"))

    with collecting() as (phone, pushes), collecting("http") as (url, posts):
        routes = f'mqtt.url = "{broker.url}"\n[routes.a]\nto = ["{phone}"]\nwebhook = "{url}"\nfaults = false'
        (tmp_path / "routes.toml").write_text(routes)
        arguments = "hub", f"--routes={tmp_path}/routes.toml", "--port=0", f"--state-dir={tmp_path}/hub"
        for least in (4, 8, 12):
            with started(*arguments) as hub:
                is_done.clear()
                (camera := threading.Thread(target=keep_sending, daemon=True)).start()
                eventually(lambda least=least: len(names) >= least)
                time.sleep(chance.uniform(0.1, 0.5))
                hub.kill()
                is_done.set()
                camera.join()
        with started(*arguments) as hub:
            eventually(
                lambda: (
                    {alert["event"] for alert in posts}
                    == {alert["event"] for alert in heard.json("alert")}
                    == set(names)
                )
            )
            eventually(lambda: all(name[:8] in str(pushes) for name in names), timeout=60)
    assert list(dict.fromkeys(post["event"] for post in posts)) == names
    assert len({post["id"] for post in posts}) == len(names) > 10
