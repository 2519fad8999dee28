import io
import shutil
import socket
import subprocess

from farwatch.tools.cli import main
from farwatch.tools.console.credentials import Credentials
from support import needs
from support.broker import eventually, mosquitto
from support.console import ask
from support.daemon import farwatch


def test_it_logs_in_as_the_fleet_file_says_and_stops_cleanly(tmp_path, capsys):
    tool = needs.program("mosquitto_passwd", "apt-get install mosquitto")
    subprocess.run([tool, "-b", "-c", tmp_path / "passwords", "me", "right"], check=True)
    (tmp_path / "secret").write_text("right")
    with mosquitto(tmp_path, f"password_file {tmp_path}/passwords") as broker:
        fleet = tmp_path / "fleet.toml"
        fleet.write_text(f'[mqtt]\nurl = "{broker.url}"\nusername = "me"\npassword_file = "secret"\n[devices.cam]\n')
        arguments = [
            "console",
            broker.url,
            "--port=0",
            "--no-identify",
            f"--fleet={fleet}",
            f"--state-dir={tmp_path}/state",
        ]
        with farwatch(*arguments, stdout=subprocess.PIPE) as console:
            url = console.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            eventually(lambda: not ask(url, "/api/status").json["fault"])
            assert main(arguments) == 1
            assert f"process {console.pid} is using" in capsys.readouterr().err
            console.terminate()
            assert console.wait(30) == 0


def test_a_taken_port_is_named(tmp_path, capsys):
    with mosquitto(tmp_path) as broker, socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["console", broker.url, f"--port={taken.getsockname()[1]}", f"--state-dir={tmp_path}"]) == 1
    assert "choose another with --port" in capsys.readouterr().err


def test_the_demo_without_mosquitto_prints_the_install_line(monkeypatch, capsys):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    assert main(["demo", "--console"]) == 2
    assert "apt-get install mosquitto" in capsys.readouterr().err


def test_a_missing_password_file_is_named_at_once(tmp_path, capsys):
    login = ["--username=me", f"--password-file={tmp_path}/typo"]
    assert main(["console", "mqtt://127.0.0.1", "--port=0", f"--state-dir={tmp_path}", *login]) == 2
    assert f"cannot read the password in {tmp_path}/typo" in capsys.readouterr().err


def test_a_password_is_set_from_standard_input(tmp_path, monkeypatch):
    for typed, status in [("short\n", 2), ("long enough\r\n", 0)]:
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        assert main(["console", "mqtt://127.0.0.1", "--set-password", f"--state-dir={tmp_path}/new"]) == status
    assert Credentials(tmp_path / "new").is_password("long enough")
