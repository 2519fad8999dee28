"""The names of a device's topics."""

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


def of_piece(device: str, purpose: str, sha256: str, number: int | str) -> str:
    return topic(device, COMMAND, purpose, sha256, str(number))


def of_picture(kind: str, event: str, frame: int) -> str:
    """The levels under the device's own. An event has one clip."""
    return {LAST_SNAPSHOT: kind, CLIP: f"{kind}/{event}"}.get(kind, f"{kind}/{event}/{frame}")
