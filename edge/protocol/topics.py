"""The names of a device's topics."""

from farwatch.edge.protocol.events import Picture

ROOT = "farwatch"

EVENT = "event"
NOTICE = "notice"
SNAPSHOT = "snapshot"
CROP = "crop"
LAST_SNAPSHOT = "last_snapshot"
AVAILABILITY = "availability"
HEALTH = "health"
MOTION = "motion"
COMMAND = "command"
REPLY = "reply"
DESIRED = "config/desired"
REPORTED = "config/reported"
KEYS = "config/keys"

ONLINE = b"online"
OFFLINE = b"offline"


def topic(device: str, *levels: str) -> str:
    return "/".join((ROOT, device, *levels))


def snapshot_of(picture: Picture) -> str:
    return f"{SNAPSHOT}/{picture.event}/{picture.frame}"


def crop_of(picture: Picture) -> str:
    return f"{CROP}/{picture.event}/{picture.frame}"
