"""The names of a device's topics."""

from farwatch.edge.protocol.events import Picture, PictureKind

ROOT = "farwatch"

EVENT = "event"
NOTICE = "notice"
SNAPSHOT = "snapshot"
CROP = "crop"
CLIP = "clip"
LAST_SNAPSHOT = "last_snapshot"
AVAILABILITY = "availability"
HEALTH = "health"
MOTION = "motion"
COMMAND = "command"
REPLY = "reply"
ARM = f"{COMMAND}/arm"
PICTURE = f"{COMMAND}/picture"
RESEND = f"{COMMAND}/resend"
CHALLENGE = f"{COMMAND}/challenge"
SIGNED = f"{COMMAND}/signed"
UPGRADE = f"{COMMAND}/upgrade"
DESIRED = "config/desired"
REPORTED = "config/reported"
KEYS = "config/keys"

ONLINE = b"online"
OFFLINE = b"offline"


def topic(device: str, *levels: str) -> str:
    return "/".join((ROOT, device, *levels))


def of_piece(device: str, shelf: str, sha256: str, number: int | str) -> str:
    return topic(device, COMMAND, shelf, sha256, str(number))


def of_picture(kind: PictureKind, picture: Picture) -> str:
    """The levels under the device's own. An event has one clip."""
    return f"{kind}/{picture.event}" if kind == CLIP else f"{kind}/{picture.event}/{picture.frame}"
