import ssl
import subprocess
from pathlib import Path

import pytest

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection, RefusedError
from farwatch.tools.bench.loopback import HOST
from support import needs
from support.broker import eventually, mosquitto


def test_a_connection_that_has_ended_holds_no_descriptor_though_it_is_kept(broker):
    def descriptors():
        return len(list(Path("/proc/self/fd").iterdir()))

    before, kept = descriptors(), []
    for number in range(5):
        with Connection(MqttSettings(url=broker.url), f"cam-{number}") as connection:
            kept.append(connection)
    eventually(lambda: descriptors() <= before)
    assert not kept[0].publish("farwatch/cam/event", b"{}").done()


def test_an_authority_from_mosquittos_own_recipe_is_trusted_where_python_is_strict(tmp_path, monkeypatch):
    def as_in_python_3_13(**options):
        context = create_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    create_context = ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    (tmp_path / "names").write_text(f"subjectAltName=IP:{HOST}")
    for step in (
        f"req -new -x509 -extensions v3_ca {key} -keyout ca.key -out ca.crt -subj /CN=authority",
        f"req -new {key} -keyout server.key -out server.csr -subj /CN=broker",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -extfile names -out server.crt",
    ):
        command = [needs.program("openssl", "apt-get install openssl"), *step.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    settings = f"allow_anonymous true\ncertfile {tmp_path}/server.crt\nkeyfile {tmp_path}/server.key"
    with mosquitto(tmp_path, settings) as broker:
        url = f"mqtts://{HOST}:{broker.port}"
        with Connection(MqttSettings(url=url, ca_file=tmp_path / "ca.crt"), "cam") as connection:
            assert connection.publish("farwatch/cam/event", b"{}").result(30) is None
        with pytest.raises(RefusedError, match="not trusted"):
            Connection(MqttSettings(url=url), "cam")
