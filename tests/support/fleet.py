"""An operator at a desk, and documents signed to order."""

import json
from datetime import datetime, timezone

import tomlkit

from farwatch.edge.protocol.documents import ConfigDocument, KeysDocument, public_key_of, sign
from farwatch.tools.cli import main
from farwatch.tools.fleet.keys import generate_key


def caught_up(subscriber):
    """Return it after `catch_up`, on a topic that an operator's ACL allows."""
    subscriber.catch_up("farwatch/nobody/command/")
    return subscriber


def signed(key, revision, config=None, public_keys=None, **fields):
    """The payload of a config, or of a list of keys."""
    heading = {"device": "cam", "revision": revision, "author": "test", "time": datetime.now(timezone.utc)} | fields
    if public_keys is not None:
        return sign(KeysDocument(**heading, public_keys=public_keys), key).text.encode()
    return sign(ConfigDocument(**heading, config=config or {}), key).text.encode()


def refused_documents(key, stranger, taken):
    """Each kind of payload that a device must refuse once it has taken revision `taken`, with a word of the reason."""
    config, fresh = {"events": {"lost_s": 7.0}}, taken + 1
    good = signed(key, fresh, config)
    return [
        (json.loads(good)["document"].encode(), "unsigned"),
        (good.replace(b"7.0", b"8.0"), "altered"),
        (signed(stranger, fresh, config), "does not trust"),
        (signed(key, taken, config), "replay"),
        (good + b" " * 2**20, "too large"),
        (signed(key, fresh, config, device="other"), "another device"),
        (signed(key, fresh, config, schema=2), "schema 2"),
        (signed(key, fresh, public_keys=[public_key_of(stranger)]), "malformed"),
        (signed(key, fresh, {"fleet": {"public_keys": [public_key_of(stranger)]}}), "fleet.public_keys is local only"),
        (signed(key, fresh, {"hook": {"command": ["sh"]}}), "hook.command is local only"),
        (signed(key, fresh, {"mqtt": {"password_file": "/etc/shadow"}}), "mqtt.password_file is local only"),
        (signed(key, fresh, {"source": {"url": "rtsp://me:pw@cam"}}), "holds a password"),
        (signed(key, fresh, {"source": {"url": "a.mkv", "loop": False}}), "source.loop must be true"),
        (signed(key, fresh, {"events": {"from_the_future": 1}}), "unknown key events.from_the_future"),
    ]


class Operator:
    """Has a folder with a key and a fleet file, and runs `farwatch fleet` in this process."""

    def __init__(self, folder, capsys, broker_url, devices=("cam",)):
        folder.mkdir(exist_ok=True)
        self.path, self.key_path, self._capsys = folder / "fleet.toml", folder / "key.pem", capsys
        self.key = generate_key(self.key_path)
        self.public_key = public_key_of(self.key)
        self.tables = {"mqtt": {"url": broker_url}, "devices": {name: {} for name in devices}}

    def write(self, **tables):
        self.tables |= tables
        self.path.write_text(tomlkit.dumps(self.tables))

    def run(self, command, *options, **tables):
        """Return the exit status. The output is left in `out` and `err`."""
        self.write(**tables)
        status = main(["fleet", command, str(self.path), "--key", str(self.key_path), *map(str, options)])
        self.out, self.err = self._capsys.readouterr()
        return status

    def ask(self, command, *options, **tables):
        """Return the exit status, and the rows by device."""
        status = self.run(command, "--json", *options, **tables)
        return status, {row["device"]: row for row in json.loads(self.out or "[]")}

    def results(self, command, *options, **tables):
        status, rows = self.ask(command, *options, **tables)
        return status, {name: row["result"] for name, row in rows.items()}
