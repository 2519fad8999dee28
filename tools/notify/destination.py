"""One Apprise URL. This is the only module that knows Apprise, and no part of a URL leaves it but its service."""

import contextvars
import hashlib
import logging
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args
from urllib.parse import parse_qsl, unquote

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat
from apprise.attachment.memory import AttachMemory
from apprise.plugins.base import _delivery_memo, _delivery_tracker

from farwatch.edge.errors import InputError
from farwatch.tools.notify.failures import Cause, Failure, noting_answers

ANSWER_TIMEOUT_S = 30.0  # with Apprise's 4 s, a slow service would take a notification and then be sent it again

_NTFY_BYTES = 4096  # the server's default limit, which is less than Apprise assumes
_MOST_QUOTED_LETTERS = 200
_PLAYERS_OF_CLIPS = ("Discord", "Matrix", "Signal API", "Slack", "Telegram")
_ATTRIBUTE_FOR_A_TAP = {"ntfy": "click", "Bark": "click", "Pushover": "supplemental_url"}
_FREE_DAILY_CAPS = {"ntfy.sh": 250, "Pushover": 10_000 // 31}

# No icon, which a phone would fetch from a third party. No deadline, since that would run each call in a shared pool.
_ASSET = AppriseAsset(
    app_id="farwatch", app_desc="farwatch", image_url_mask="", image_url_logo="", async_mode=False, service_timeout=0
)

# These quote URLs in their logs. Apprise's lines are still collected for each call.
for _library in map(logging.getLogger, ("apprise", "urllib3")):
    _library.propagate = False
    _library.addHandler(logging.NullHandler())
logging.getLogger("apprise").setLevel(logging.DEBUG)


class Attachment(NamedTuple):
    content: bytes
    name: str
    media_type: str


class Notification(NamedTuple):
    title: str
    body: str
    attachments: tuple[Attachment, ...] = ()
    """The one that matters most comes first."""
    link: str | None = None
    """What a tap opens."""
    is_urgent: bool = True


@dataclass
class PartsTaken:
    """What a service has taken of one notification. One with several recipients or parts takes several requests."""

    taken: set[Any] = field(default_factory=set)
    memo: dict[Any, Any] = field(default_factory=dict)


class Destination:
    """For one thread at a time."""

    def __init__(self, url: str, origin: str) -> None:
        service: Any = Apprise.instantiate(url, asset=_ASSET)
        if service is None:
            raise InputError(f"{origin} is not a URL that Apprise can use; its forms are at https://appriseit.com")
        if service.socket_read_timeout == NotifyBase.socket_read_timeout:
            service.socket_read_timeout = ANSWER_TIMEOUT_S
        service.retry = 0  # its own retries would forget what has been taken
        kind, given = str(service.service_name), dict(parse_qsl(url.partition("?")[2].lower()))
        self.id = hashlib.sha256(url.encode()).hexdigest()
        self.name = f"{origin} ({kind})"
        self.most_bytes: int = _NTFY_BYTES if kind == "ntfy" else service.body_maxlen
        self.plays_clips = kind in _PLAYERS_OF_CLIPS
        self._account, self._recipients = _account_of(service), max(len(service), 1)
        self._account_cap = _daily_cap(given.get("daily_cap"), self._account, origin)
        self.daily_cap: float | None = None
        """How many notifications a day are its to send, after `share_daily_caps`."""
        self._sets_priority = kind == "ntfy" and "priority" not in given
        tap = _ATTRIBUTE_FOR_A_TAP.get(kind)
        self._tap_attribute = tap if tap and not getattr(service, tap) else None
        self._service, self._apprise, self._secrets = service, Apprise(service, asset=_ASSET), _words_of(url)

    def send(self, notification: Notification, progress: PartsTaken) -> Failure | None:
        """Send what `progress` lacks. Of several failures, return the one most likely to pass."""
        if self._sets_priority:  # below this, a sleeping phone may hear hours late
            self._service.priority = "high" if notification.is_urgent else "default"
        if self._tap_attribute:
            setattr(self._service, self._tap_attribute, notification.link)
        with noting_answers() as answers:
            complaint = contextvars.copy_context().run(self._notify, notification, progress)
        failures = [self._without_secrets(answer) for answer in answers if answer]
        if complaint is None:  # Apprise may get over an error by itself, but not over a dead address
            return next((failure for failure in failures if failure.cause == "address"), None)
        if failures:
            return min(failures, key=lambda failure: get_args(Cause).index(failure.cause))
        return Failure(complaint, "message" if answers else "outage")  # Slack refuses with HTTP's 200

    def _without_secrets(self, failure: Failure) -> Failure:
        if not failure.quotation:
            return failure
        quotation = self._secrets.sub("*", failure.quotation)[:_MOST_QUOTED_LETTERS]
        return failure._replace(reason=f"{failure.reason}: {quotation}", quotation="")

    def _notify(self, notification: Notification, progress: PartsTaken) -> str | None:
        # Apprise skips what these hold. By itself it keeps them only for the retries within one call.
        _delivery_tracker.set(progress.taken)
        _delivery_memo.set(progress.memo)
        attachments = notification.attachments if self._service.attachment_support else ()
        # Given as text, it is escaped for a service that takes HTML or Markdown.
        result = self._apprise.notify(
            notification.body,
            notification.title,
            body_format=NotifyFormat.TEXT,
            attach=[AttachMemory(*attachment) for attachment in attachments] or None,
            log_level=logging.DEBUG,
        )
        if result:
            return None
        causes = [e.message for e in result.logs() if e.level in ("WARNING", "ERROR") or "Exception" in e.message]
        return self._secrets.sub("*", "; ".join(causes)) or "Apprise gave no reason"


def share_daily_caps(destinations: Collection[Destination]) -> None:
    """A service counts each recipient's message against one cap, whichever URL named it."""
    recipients = Counter[str]()
    for destination in destinations:
        recipients[destination._account] += destination._recipients
    for destination in destinations:
        destination.daily_cap = destination._account_cap / recipients[destination._account] or None


def _account_of(service: Any) -> str:
    if service.service_name == "ntfy":
        return "ntfy.sh" if service.mode == "cloud" else str(service.host).lower()
    return "Pushover" if service.service_name == "Pushover" else f"{service.service_name} {service.host}"


def _daily_cap(given: str | None, account: str, origin: str) -> int:
    """0 is none."""
    if given is None:
        return _FREE_DAILY_CAPS.get(account, 0)
    if not re.fullmatch(r"[0-9]{1,9}", given):
        raise InputError(f"{origin}: daily_cap is a whole number of messages, or 0 for no cap")
    return int(given)


def _words_of(url: str) -> re.Pattern[str]:
    """Matches each word of a URL, but for its scheme and its parameters' names. A short one must stand alone."""
    values = re.sub(r"^\w+://|[?&]\w+=", " ", url)
    words = sorted(set(re.findall(r"[^\W_]+", f"{values} {unquote(values)}")), key=len, reverse=True)
    return re.compile("|".join(word if len(word) > 3 else rf"(?<![^\W_]){word}(?![^\W_])" for word in words), re.I)
