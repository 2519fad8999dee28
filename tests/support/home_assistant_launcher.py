"""Runs the real Home Assistant on loopback alone, under its own Python: launcher.py CONFIG_DIR BROKER_PORT.

A stand-in for a phone's `notify.phone` appends each call to phone.jsonl. Once all is up, a token is written to `token`.
The name of each picture's file is appended to `kept` when a blueprint announces it.
"""

import asyncio
import json
import sys
from pathlib import Path

from homeassistant import bootstrap, runner
from homeassistant.components.network import util
from homeassistant.setup import async_setup_component


async def main(folder, broker_port):
    bootstrap.DEFAULT_INTEGRATIONS.clear()  # discovery, the cloud and the rest would look beyond this machine
    bootstrap.CRITICAL_INTEGRATIONS.clear()
    util.async_get_source_ip = lambda _target: "127.0.0.1"
    hass = await bootstrap.async_setup_hass(runner.RuntimeConfig(str(folder), skip_pip=True))

    def phone(call):
        with (folder / "phone.jsonl").open("a") as file:
            file.write(json.dumps(call.data) + "\n")

    def keep(event):
        with (folder / "kept").open("a") as file:
            file.write(event.data["file"] + "\n")

    hass.services.async_register("notify", "phone", phone)
    for kind in ("farwatch_picture_saved", "farwatch_picture_ready"):
        hass.bus.async_listen(kind, keep)
    assert await async_setup_component(hass, "mqtt", {})
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    others = {"set_client_cert": False, "set_ca_cert": "off"}
    answers = {"broker": "127.0.0.1", "port": broker_port, "other_settings": others}
    result = await hass.config_entries.flow.async_configure(flow["flow_id"], answers)
    assert result["type"] == "create_entry", result
    await hass.async_start()
    user = await hass.auth.async_create_system_user("phone", group_ids=["system-admin"])
    token = hass.auth.async_create_access_token(await hass.auth.async_create_refresh_token(user))
    await asyncio.to_thread((folder / "token.new").write_text, token)
    (folder / "token.new").rename(folder / "token")  # so that it is never seen empty
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2])))
