"""The console in a second browser, and behind a real proxy."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from farwatch.tools.bench.loopback import free_port
from farwatch.tools.console.credentials import set_password
from farwatch.tools.console.listening import Listener
from support import needs
from support.broker import Subscriber, eventually, mosquitto
from support.console import StandIn, ask, clip_bytes, console_at
from support.tls import self_signed

pytestmark = pytest.mark.slow

PASSWORD = "a long password"
MANUAL = Path(__file__).parents[3] / "docs/reference/console.md"
NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off; client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path unused; uwsgi_temp_path unused; scgi_temp_path unused;
    server { listen 127.0.0.2:PORT ssl; ssl_certificate tls.pem; ssl_certificate_key tls.key; LOCATION }
}
"""


@contextlib.contextmanager
def server(command, address, port, **options):
    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex((address, port)) == 0

    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            eventually(listens)
            yield
        finally:
            os.killpg(process.pid, signal.SIGTERM)


@contextlib.contextmanager
def shared_console(folder, listener):
    """It yields its address, and a function that sends an alert with a clip."""

    def send_alert():
        camera = StandIn(others)
        camera.snapshot(camera.alert("e1"))
        camera.send("clip/e1", clip_bytes())

    with mosquitto(folder) as broker, Subscriber(broker) as others, console_at(broker, folder, listener) as url:
        yield url, send_alert


class WebKit:
    """A session of WebKitGTK's own WebDriver. Playwright drives only its own build of WebKit."""

    def __init__(self, port):
        self._url, self._path = f"http://127.0.0.1:{port}/", "/session"
        wanted = {"acceptInsecureCerts": True, "timeouts": {"implicit": 5000}}
        self._path += "/" + self.send("", capabilities={"alwaysMatch": wanted})["sessionId"]

    def send(self, command, **body):
        answer = ask(self._url, self._path + command, body, token=False)
        assert answer.status == 200, answer.content
        return json.loads(answer.content)["value"]

    def find(self, selector):
        """It waits, also through a change of page."""

        def found():
            answer = ask(self._url, f"{self._path}/element", {"using": "css selector", "value": selector}, token=False)
            return answer.status == 200 and json.loads(answer.content)["value"]

        (element,) = eventually(found, 60).values()
        return f"/element/{element}"

    def evaluate(self, expression):
        return self.send("/execute/sync", script=f"return {expression}", args=[])


def test_webkit_logs_in_and_plays_and_marks_an_alert(tmp_path):
    driver = needs.program("WebKitWebDriver", "apt-get install webkit2gtk-driver gstreamer1.0-libav")
    screen, port = needs.program("xvfb-run", "apt-get install xvfb xauth"), free_port()
    set_password(tmp_path, PASSWORD)
    listener = Listener(0, "127.0.0.2", None, *self_signed(tmp_path, "tls"))
    home = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path), "WEBKIT_DISABLE_COMPOSITING_MODE": "1"}
    with (
        shared_console(tmp_path, listener) as (url, send_alert),
        server([screen, "-a", driver, f"--port={port}"], "127.0.0.1", port, env=os.environ | home),
    ):
        browser = WebKit(port)
        browser.send("/url", url=f"{url}#/alerts/e1")
        browser.send(browser.find("[type=password]") + "/value", text=PASSWORD)
        browser.send(browser.find(".primary") + "/click")
        browser.find("#broker [data-state=watching]")
        send_alert()
        browser.find("video.started")
        assert browser.evaluate("document.querySelector('video').videoWidth") == 320
        browser.send(browser.find(".marks .real") + "/click")
        eventually(lambda: "Marked as real." in browser.evaluate("document.querySelector('.review').textContent"))


def test_behind_nginx_as_the_manual_sets_it_up(page, tmp_path):
    nginx, port, own_port = needs.program("nginx", "apt-get install nginx-light"), free_port(), free_port()
    location = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1].replace("8642", str(own_port))
    (tmp_path / "nginx.conf").write_text(NGINX.replace("PORT", str(port)).replace("LOCATION", location))
    self_signed(tmp_path, "tls")
    set_password(tmp_path, PASSWORD)
    listener = Listener(own_port, url=f"https://cameras.test:{port}", proxy="127.0.0.1")
    with server([nginx, "-p", tmp_path, "-c", tmp_path / "nginx.conf", "-e", "stderr"], "127.0.0.2", port):
        with shared_console(tmp_path, listener) as (url, send_alert):
            page.goto(f"{url}#/alerts/e1")
            page.get_by_label("Password").fill(PASSWORD)
            page.get_by_text("Log in").click()
            expect(page.locator("#broker [data-state=watching]")).to_be_visible()
            send_alert()
            expect(page.locator("video.started")).to_have_js_property("videoWidth", 320)
        expect(page.locator("#fault")).to_contain_text("The console cannot be reached.")
        page.get_by_label("False").click()
        expect(page.locator(".review")).to_contain_text("Not stored yet.")
        with shared_console(tmp_path, listener):
            expect(page.locator(".review")).to_contain_text("Marked as false.")
            page.reload()
            expect(page.locator(".single .tag.false")).to_be_visible()
