"""Home Assistant's MQTT discovery, and the motion state that its sensors read."""

import contextlib
import hashlib
import json
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from farwatch.edge.config.tables import Config
from farwatch.edge.delivery.broker import Connection, Received
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import EventMessage, MotionState

_ARM_TEMPLATE = (
    '{"id": "ha-{{ (utcnow().timestamp() * 1000000) | int }}", '
    '"expires": "{{ (utcnow() + timedelta(seconds=60)).isoformat() }}", "armed": {{ value }}}'
)
_RETURNS_WITHIN_S = 15.0  # it tries its broker every 10 s
_GAUGES = {
    "fps": {"name": "Frame rate", "unit_of_measurement": "fps"},
    "temperature_c": {"name": "Temperature", "unit_of_measurement": "°C", "device_class": "temperature"},
    "outbox.events": {"name": "Events waiting"},
}


class HomeAssistant:
    def __init__(self, link: EventLink, config: Config) -> None:
        self._link = link
        prefix = config.home_assistant.prefix
        self._config_topic = f"{prefix}/device/{link.device}/config"
        self._zones_by_event: dict[str, tuple[str, ...]] = {}
        self._motion: MotionState | None = None
        self._discovery: dict[str, Any] = {}
        self._greeted_on: Connection | None = None
        link.subscribe(f"{prefix}/status", self._on_status)
        link.subscribe(self._config_topic, self._on_earlier_discovery)
        self.describe(config)
        self.follow([])

    @property
    def may_be_away(self) -> bool:
        """It cannot fetch what it missed, so after a broker's restart alerts wait a little for it to say hello."""
        return self._link.may_have_forgotten(_RETURNS_WITHIN_S) and self._greeted_on is not self._link.connection

    def describe(self, config: Config) -> None:
        earlier, self._discovery = self._discovery, discovery(self._link.device, config)
        self._replace(earlier.get("components", {}))

    def follow(self, events: Iterable[EventMessage]) -> None:
        """A motion sensor may sound a siren, so an event counts only once it is confirmed."""
        for event in events:
            if event.type == "end":
                self._zones_by_event.pop(event.event, None)
            elif event.level == "confirmed":
                self._zones_by_event[event.event] = event.zones
        zones = sorted({zone for zones in self._zones_by_event.values() for zone in zones})
        motion = MotionState(active=bool(self._zones_by_event), zones=tuple(zones))
        if motion != self._motion:
            self._motion = motion
            self._link.retain(topics.topic(self._link.device, topics.MOTION), motion.model_dump_json().encode())

    def _replace(self, earlier: dict[str, Any]) -> None:
        """Home Assistant removes an entity only when it is sent once with nothing but its platform."""
        components = self._discovery["components"]
        if gone := {key: {"platform": earlier[key]["platform"]} for key in earlier if key not in components}:
            farewell = self._discovery | {"components": components | gone}
            self._link.send(self._config_topic, json.dumps(farewell).encode())
        self._link.retain(self._config_topic, json.dumps(self._discovery).encode())

    def _on_status(self, message: Received) -> None:
        if message.payload == topics.ONLINE:
            self._greeted_on = self._link.connection
            self._link.announce()
            self._link.wake()

    def _on_earlier_discovery(self, message: Received) -> None:
        """What the broker retained from before a restart may name zones that are gone."""
        with contextlib.suppress(ValueError, LookupError, TypeError):
            earlier = json.loads(message.payload)["components"]
            if message.retained and set(earlier) - set(self._discovery["components"]):
                self._replace(earlier)


def discovery(device: str, config: Config) -> dict[str, Any]:
    components = _motion_sensors(device, config) | _health_sensors(device)
    components["snapshot"] = _snapshot(device, config)
    if config.commands.allow_disarm:
        components["armed"] = {
            "platform": "switch",
            "name": "Armed",
            "command_topic": topics.topic(device, topics.ARM),
            "command_template": _ARM_TEMPLATE,
            "payload_on": "true",
            "payload_off": "false",
            "state_topic": topics.topic(device, topics.HEALTH),
            "value_template": "{{ 'true' if value_json.armed else 'false' }}",
        }
    software = {"sw_version": version("farwatch")}
    return {
        "device": {"identifiers": [f"farwatch-{device}"], "name": device, "model": "farwatch"} | software,
        "origin": {"name": "farwatch"} | software,
        "availability_topic": topics.topic(device, topics.AVAILABILITY),
        "components": {key: entity | {"unique_id": f"farwatch-{device}-{key}"} for key, entity in components.items()},
    }


def _snapshot(device: str, config: Config) -> dict[str, str]:
    """An image entity cannot show a topic, so the blueprint knows which picture it holds by a hash of its bytes."""
    latest = topics.LAST_SNAPSHOT if config.mqtt and config.mqtt.last_snapshot else f"{topics.SNAPSHOT}/+/+"
    return {
        "platform": "image",
        "name": "Last snapshot",
        "content_type": "image/jpeg",
        "image_topic": topics.topic(device, latest),
        "json_attributes_topic": topics.topic(device, latest),
        "json_attributes_template": '{"fingerprint": "sha1:{{ value | string | sha1 }}"}',
        "encoding": "",
        "availability_template": "{{ value.decode() }}",  # with no encoding, every payload comes as bytes
    }


def _motion_sensors(device: str, config: Config) -> dict[str, dict[str, str]]:
    def sensor(name: str, condition: str) -> dict[str, str]:
        entity = {"platform": "binary_sensor", "name": name, "device_class": "motion"}
        template = f"{{{{ 'ON' if {condition} else 'OFF' }}}}"
        return entity | {"state_topic": topics.topic(device, topics.MOTION), "value_template": template}

    sensors = {"motion": sensor("Motion", "value_json.active")}
    for name, zone in config.zones.items():
        if zone.is_ever_watched:
            # A name is the user's text: it enters the key as a hash, and the template as escapes alone.
            key = f"zone_{hashlib.sha256(name.encode()).hexdigest()[:12]}"
            literal = "".join(letter if letter.isalnum() else f"\\U{ord(letter):08x}" for letter in name)
            sensors[key] = sensor(f"{name} motion", f"'{literal}' in value_json.zones")
    return sensors


def _health_sensors(device: str) -> dict[str, dict[str, str]]:
    health = topics.topic(device, topics.HEALTH)

    def sensor(field: str) -> dict[str, str]:
        return {"platform": "sensor", "state_topic": health, "value_template": f"{{{{ value_json.{field} }}}}"}

    # A disarmed camera must not look as if it were watching.
    shown = "state if value_json.armed or value_json.state in ('blind', 'no_signal') else 'disarmed'"
    sensors = {"health": sensor(shown) | {"name": "Health", "json_attributes_topic": health}}
    for field, looks in _GAUGES.items():
        gauge = {"entity_category": "diagnostic", "state_class": "measurement"}
        sensors[field.replace(".", "_")] = sensor(field) | gauge | looks
    return sensors
