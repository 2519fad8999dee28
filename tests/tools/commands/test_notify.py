import contextlib
import subprocess
import sys

import pytest

from farwatch.tools.bench.loopback import HOST, free_port
from farwatch.tools.cli import main
from farwatch.tools.synthetic.walk import walk
from support.broker import Subscriber, eventually
from support.daemon import farwatch, running, write_config
from support.people import Cameras, MailServer, ntfy_server
from support.video import write_video


@contextlib.contextmanager
def relay_process(folder, broker, *options):
    """Pictures have a connection of their own. Its complaint about a retained one shows that it listens too."""
    log = folder / "relay.log"
    with Subscriber(broker) as camera:
        camera.publish("farwatch/probe/clip/none", "no video", retain=True)
    with (
        log.open("w") as file,
        farwatch(
            "notify", broker.url, "--no-identify", "--state-dir", folder / "relay", *options, stderr=file
        ) as process,
    ):
        eventually(lambda: all(words in log.read_text() for words in ("listening to", "probe/clip")), timeout=60)
        yield process


def test_each_destination_is_tried_and_no_token_is_shown(tmp_path, capsys):
    (tmp_path / "plain").mkdir()
    with (
        ntfy_server(tmp_path) as ntfy,
        ntfy_server(tmp_path / "plain", attachments=False) as plain,
        MailServer() as mail,
        MailServer("554 hunter2 is not known here") as refusing,
    ):
        assert main(["notify", "--test", "--to", ntfy.url("hunter2"), "--to", mail.url("hunter2")]) == 0
        assert ntfy.picture(*ntfy.messages("hunter2")).startswith(b"\xff\xd8")
        assert len(mail.messages) == 1
        dead = f"json://me:hunter2@{HOST}:{free_port()}/hunter2"
        assert (
            main(["notify", f"mqtt://{HOST}", "--test", "--to", plain.url("hunter2"), dead, refusing.url("hunter2")])
            == 1
        )
    said = capsys.readouterr()
    assert said.out.splitlines()[:4] == [
        "ok      --to, URL 1 (ntfy)",
        "ok      --to, URL 2 (E-Mail)",
        "warning --to, URL 1 (ntfy) took the text, but not its picture: it answered 400 Bad Request",
        "failed  --to, URL 2 (JSON): it cannot be reached (ConnectionError)",
    ]
    assert "* is not known here" in said.out.splitlines()[4]
    assert "hunter2" not in said.out + said.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([f"mqtt://{HOST}"], "nobody to tell"),
        (["--to", f"json://{HOST}:9/hunter2"], "give BROKER_URL"),
        (["--to", f"json://{HOST}:9/a", f"json://{HOST}:9/hunter2", f"mqtt://{HOST}"], "mqtt://"),
        ([f"mqtt://{HOST}", "--to", "hunter2"], "URL 1 is not a URL"),
        ([f"mqtt://{HOST}", "--to", f"json://{HOST}:9/", "--console", "hunter2"], "console: the URL must start"),
    ],
)
def test_bad_options_name_their_cause_and_no_token(capsys, arguments, cause):
    assert main(["notify", *arguments]) == 2
    assert cause in (said := capsys.readouterr().err)
    assert "hunter2" not in said


@pytest.mark.slow
def test_a_killed_relay_loses_nothing_and_logs_no_token(tmp_path, broker, heard):
    cameras = Cameras(heard)
    with ntfy_server(tmp_path) as ntfy:
        (tmp_path / "urls").write_text(ntfy.url("hunter2"))
        ntfy.stop()
        with relay_process(tmp_path, broker, "--to-file", tmp_path / "urls"):
            names = [cameras.alert()]
            eventually(lambda: "will be tried again" in (tmp_path / "relay.log").read_text())
            assert "hunter2" not in (tmp_path / "relay.log").read_text()
            assert main(["notify", broker.url, "--to", ntfy.url("a"), "--state-dir", str(tmp_path / "relay")]) == 1
        names.append(cameras.alert(box=(1500, 900, 9, 9)))
        ntfy.start()
        with relay_process(tmp_path, broker, "--to-file", tmp_path / "urls") as process:
            eventually(lambda: len(ntfy.messages("hunter2")) >= 2)
            process.terminate()
            assert process.wait() == 0
        assert [message["attachment"]["name"] for message in ntfy.messages("hunter2")] == [
            f"mast-{name[:8]}.jpg" for name in names
        ]
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "relay").iterdir())


@pytest.mark.slow
def test_a_walker_reaches_ntfy_with_its_picture_and_a_map(tmp_path, broker, heard):
    site = {"latitude": 35, "longitude": -116, "height_m": 12, "heading_deg": 90, "tilt_deg": -9, "fov_deg": 10}
    config = write_config(tmp_path, write_video(tmp_path / "walk.mkv", walk()), broker.url, site=site)
    with ntfy_server(tmp_path) as ntfy, relay_process(tmp_path, broker, "--to", ntfy.url("all")), running(config):
        (message,) = eventually(lambda: ntfy.messages("all"), timeout=120)
        assert ntfy.picture(message) == eventually(lambda: heard.payloads("snapshot"))[0]
    start = eventually(lambda: heard.json("event"))[0]
    assert start["event"][:8] in message["message"]
    assert f"mlat={start['position']['latitude']:.6f}" in message["message"]


def test_the_daemon_loads_nothing_of_the_relay():
    script = "import sys, farwatch.tools.cli, farwatch.edge.commands.run, farwatch.edge.daemon.loop\n"
    script += "sys.exit(any(name.startswith(('apprise', 'requests', 'farwatch.tools.notify')) for name in sys.modules))"
    subprocess.run([sys.executable, "-c", script], check=True)
