import os
import re
import ssl
import subprocess

import pytest

from farwatch.tools.synthetic.walk import walk
from support.broker import eventually
from support.cameras import mediamtx, publishing
from support.console import ask, cookie_of, log_in
from support.people import webhook

CONSOLE = "https://127.0.0.1:8642/"
# As in compose.yaml, but on the host's network, since a machine for tests may allow no other.
RUN = "run --detach --pull=never --network host --ulimit nofile=1024:1024 --ulimit nproc=1024:1024 --cap-drop ALL"


def podman(*words):
    command = ["podman", "--runtime", "runc", *words]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


@pytest.mark.container
def test_the_image_tells_of_a_walker_and_serves_the_console_behind_its_login(tmp_path):
    told = []
    with (
        mediamtx(tmp_path, "hunter2") as url,
        publishing(url, 320, 240, fps=10, pictures=list(walk(70, range(40, 60)))),
        webhook(lambda body: told.append(body) or (200, {})) as phone,
    ):
        source = f"gate={url.replace('//', '//viewer:hunter2@')}"
        container = podman(*RUN.split(), os.environ["FARWATCH_IMAGE"], source, f"--to={phone}", "--no-identify")
        try:
            eventually(lambda: any("gate" in body["title"] and body["attachments"] for body in told), 300)
            podman("healthcheck", "run", container)
            assert set(podman("top", container, "huser").split()[1:]).isdisjoint({"root", "0"})
            assert not re.search("/var/cache/farwatch", podman("diff", container)), "it compiled kernels"
            trusting = {"context": ssl.create_default_context(cadata=podman("exec", container, "cat", "tls/ca.crt"))}
            assert ask(CONSOLE, "/api/alerts", token=False, **trusting).status == 401
            entry = log_in(CONSOLE, podman("exec", container, "cat", "console.password"), **trusting)
            assert ask(CONSOLE, "/api/alerts", token=False, headers=cookie_of(entry), **trusting).json
            podman("stop", "--time", "10", container)
            assert podman("inspect", "--format", "{{.State.ExitCode}}", container) == "0"
        finally:
            print(podman("logs", container))
            podman("rm", "--force", "--volumes", container)
