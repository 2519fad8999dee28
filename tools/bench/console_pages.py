"""Time the console's pages over a large fleet and a long history."""

import contextlib
import importlib
import json
import random
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import tomlkit
import typer

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import MarkedEvent
from farwatch.tools.bench.daemon_process import FARWATCH
from farwatch.tools.bench.loopback import Mosquitto, find_mosquitto
from farwatch.tools.bench.report import Row, against, print_rows
from farwatch.tools.hub.database import FILE_NAME, Database
from farwatch.tools.hub.history import History
from farwatch.tools.options import AsJson
from farwatch.tools.terminal import with_progress

Ask = Callable[..., Any]

_TARGET_MS = 300
_HISTORY_S = 30 * 86400
_PICTURED_ALERTS, _SNAPSHOT_BYTES = 1000, 60_000
_START_UP_S = 300
_FRAME = 4864, 3248
_ZONES = {"gate": {"polygon": [[0, 0], [1, 0], [1, 1]]}}


def main(
    cameras: Annotated[int, typer.Option(min=1, max=20_000)] = 1000,
    alerts: Annotated[int, typer.Option(min=1, max=500_000)] = 100_000,
    rounds: Annotated[int, typer.Option(min=1, max=1000, help="How often each page is asked for.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Time the console's answers to each page. It needs the tools extra.

    Exit 1 if any page ever waits over 300 ms for its requests, which are made one after another.
    """
    importlib.import_module("farwatch.tools.console.server")  # a missing extra is named now, not after a minute
    with tempfile.TemporaryDirectory() as temporary, Mosquitto(find_mosquitto(), folder := Path(temporary)) as broker:
        _announce(broker.url, cameras)
        _fill_history(folder, cameras, alerts)
        devices = {f"cam-{number}": {"zones": _ZONES} for number in range(cameras)}
        (folder / "fleet.toml").write_text(tomlkit.dumps({"devices": devices}))
        options = ["--port=0", "--no-identify", f"--state-dir={folder}", f"--fleet={folder}/fleet.toml"]
        with subprocess.Popen(
            [FARWATCH, "console", broker.url, *options], stdout=subprocess.PIPE, text=True
        ) as console:
            try:
                ask = _asker(console.stdout.readline() if console.stdout else "")
                _wait_for_cameras(ask)
                rows = [_timed(page, load, rounds) for page, load in _pages(ask, alerts).items()]
            finally:
                console.terminate()
    print_rows(f"The console, with {cameras:,} cameras and {alerts:,} alerts", rows, as_json=as_json)
    raise typer.Exit(int(not all(row["met"] for row in rows)))


def _pages(ask: Ask, alerts: int) -> dict[str, Callable[[], object]]:
    """What each page asks for when it opens, but for the live picture, which is the camera's to make."""

    def page(*paths: str) -> Callable[[], object]:
        return lambda: [ask(path) for path in ("status", *paths)]

    def tuning() -> None:
        draft = ask("cameras/cam-0/tuning")["draft"]
        page("cameras/cam-0", "cameras/cam-0/rollout")()
        ask("cameras/cam-0/preview", {"base": draft, "draft": draft})

    filters = {
        "Alerts": "",
        "Alerts of one camera": "device=cam-0",
        "Alerts with a label that none has": "label=boat",
        "Alerts in a rare zone": "zone=rare",
        "Alerts that nothing matches": "zone=rare&mark=real",
        "Alerts, the oldest page": f"before={min(alerts, 30)}",
    }
    return {
        "Fleet": page("cameras"),
        **{name: page("choices", f"incidents?limit=31&certain=true&{query}") for name, query in filters.items()},
        "One alert": page("alerts?event=event-0", "alerts?kind=alert&before=1&limit=1", "incidents?numbers=1"),
        "A mark": lambda: (ask("alerts/1/mark", {"mark": "false"}), ask("cameras/cam-0/offers")),
        "Live": page("cameras/cam-0", "cameras/cam-0/zones", "incidents?device=cam-0&certain=true&limit=3"),
        "Tuning": tuning,
        "Plan": page("plan?certain=true", "choices"),
    }


def _timed(page: str, load: Callable[[], object], rounds: int) -> Row:
    times_ms = []
    for _ in range(rounds):
        began = time.perf_counter()
        load()
        times_ms.append(1e3 * (time.perf_counter() - began))
    figures = {"page": page, "median_ms": statistics.median(times_ms), "slowest_ms": max(times_ms)}
    return figures | against(max(times_ms), most=_TARGET_MS)


def _asker(first_line: str) -> Ask:
    if "?token=" not in first_line:
        raise FarwatchError("the console did not start")
    url, token = first_line.split()[-1].split("?token=")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        content = None if body is None else json.dumps(body).encode()
        with opener.open(urllib.request.Request(f"{url}api/{path}", content, headers)) as answer:
            return json.load(answer)

    return ask


def _wait_for_cameras(ask: Ask) -> None:
    deadline = time.monotonic() + _START_UP_S
    while not all(camera["heard"] and camera["config"] for camera in ask("cameras")):
        if time.monotonic() > deadline:
            raise FarwatchError("the console did not hear of every camera")
        time.sleep(1)


def _announce(broker_url: str, cameras: int) -> None:
    with contextlib.closing(Connection(MqttSettings(url=broker_url), "farwatch-bench")) as connection:
        for number in range(cameras):
            site = {"latitude": 35 + number / 1e4, "longitude": -116, "height_m": 12, "fov_deg": 10}
            config = {"zones": _ZONES, "site": site | {"heading_deg": number % 360, "tilt_deg": -1}}
            health = {"state": "watching", "fps": 3, "source": {"size": _FRAME}}
            for level, payload in {topics.HEALTH: health, topics.REPORTED: {"revision": 0, "config": config}}.items():
                topic = topics.topic(f"cam-{number}", level)
                connection.confirm(connection.publish(topic, json.dumps(payload).encode(), retain=True), topic)


def _fill_history(folder: Path, cameras: int, alerts: int) -> None:
    """A tenth of the alerts are of one restless camera, and a third are marked."""
    chance, now = random.Random(0), time.time()
    with contextlib.closing(Database(folder / FILE_NAME, durable=False)) as database:
        history = History(database, quota_mb=1e6)
        for number in with_progress(range(alerts), "Filling a history", alerts):
            device, event = f"cam-{chance.randrange(cameras) if number % 10 else 0}", f"event-{number}"
            x, y = chance.randrange(4000), chance.randrange(3000)
            fields = {"device": device, "event": event, "type": "end", "seq": number, "frame": number, "chips": ()}
            fields |= {"time": now - _HISTORY_S * (1 - number / alerts), "time_trusted": True, "frame_size": _FRAME}
            fields |= {"score": 9, "threshold": 3, "box": (x, y, 8, 20), "path": [(x + step, y) for step in range(32)]}
            fields |= {"zones": ["gate" if number else "rare"], "position": {"bearing_deg": x % 360}}
            history.add_event(MarkedEvent.model_validate(fields), now)
            if number % 3 == 0:
                history.mark(number + 1, "real" if number % 4 == 2 else "false")
            if number >= alerts - _PICTURED_ALERTS:
                history.add_picture(device, event, topics.SNAPSHOT, number, bytes(_SNAPSHOT_BYTES))
