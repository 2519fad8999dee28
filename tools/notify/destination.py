"""One Apprise URL. This is the only module that knows Apprise, and no part of a URL leaves it but its service."""

import hashlib
import logging
import re
import threading
from http.client import responses
from typing import Any, NamedTuple
from urllib.parse import unquote

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat
from apprise.attachment.memory import AttachMemory
from requests import RequestException, Response
from requests.adapters import HTTPAdapter
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from farwatch.edge.errors import InputError

ANSWER_TIMEOUT_S = 30.0  # with Apprise's 4 s, a slow service would take a notification and then be sent it again
_LONGEST_RETRY_AFTER_S = 3600.0
_NTFY_BYTES = 4096  # the server's default limit, which is less than Apprise assumes
_TRY_LATER = (408, 429)

# No icon, which a phone would fetch from a third party. No deadline, since that would run each call in a shared pool.
_ASSET = AppriseAsset(
    app_id="farwatch", app_desc="farwatch", image_url_mask="", image_url_logo="", async_mode=False, service_timeout=0
)

# These quote URLs in their logs. Apprise's lines are still collected for each call.
for _library in map(logging.getLogger, ("apprise", "urllib3")):
    _library.propagate = False
    _library.addHandler(logging.NullHandler())
logging.getLogger("apprise").setLevel(logging.DEBUG)

# Apprise tells only whether a call failed. The status and Retry-After are read beneath it, for each thread.
_latest = threading.local()
_send_http = HTTPAdapter.send


def _send_http_and_note(adapter: HTTPAdapter, *arguments: Any, **options: Any) -> Response:
    try:
        _latest.outcome = response = _send_http(adapter, *arguments, **options)
    except RequestException as error:
        _latest.outcome = error
        raise
    return response


HTTPAdapter.send = _send_http_and_note  # type: ignore[method-assign, assignment]


class Notification(NamedTuple):
    title: str
    body: str
    picture_name: str = ""
    jpeg: bytes | None = None


class Failure(NamedTuple):
    reason: str
    status: int = 0
    """HTTP's, if there was one."""
    retry_after_s: float = 0

    @property
    def asks_for_a_pause(self) -> bool:
        return self.status in _TRY_LATER or self.retry_after_s > 0

    @property
    def is_refusal(self) -> bool:
        """Whether the service is there, and said no."""
        return 400 <= self.status < 500


class Destination:
    def __init__(self, url: str, origin: str) -> None:
        service = Apprise.instantiate(url, asset=_ASSET)
        if service is None:
            raise InputError(f"{origin} is not a URL that Apprise can use; its forms are at https://appriseit.com")
        if service.socket_read_timeout == NotifyBase.socket_read_timeout:
            service.socket_read_timeout = ANSWER_TIMEOUT_S
        self.id = hashlib.sha256(url.encode()).hexdigest()
        self.name = f"{origin} ({service.service_name})"
        self.most_bytes: int = _NTFY_BYTES if service.service_name == "ntfy" else service.body_maxlen
        self._takes_pictures = service.attachment_support
        self._apprise, self._secrets = Apprise(service, asset=_ASSET), _words_of(url)

    def send(self, notification: Notification) -> Failure | None:
        picture = None
        if notification.jpeg and self._takes_pictures:
            picture = AttachMemory(notification.jpeg, notification.picture_name, "image/jpeg")
        _latest.outcome = None
        # Given as text, it is escaped for a service that takes HTML or Markdown.
        result = self._apprise.notify(
            notification.body,
            notification.title,
            body_format=NotifyFormat.TEXT,
            attach=picture,
            log_level=logging.DEBUG,
        )
        if result:
            return None
        outcome = _latest.outcome
        if isinstance(outcome, RequestException) or (outcome is not None and not outcome.ok):
            return failure_of(outcome)
        causes = [e.message for e in result.logs() if e.level in ("WARNING", "ERROR") or "Exception" in e.message]
        return Failure(self._secrets.sub("*", "; ".join(causes)) or "Apprise gave no reason")


def failure_of(outcome: Response | RequestException) -> Failure:
    if isinstance(outcome, RequestException):
        return Failure(f"it cannot be reached ({type(outcome).__name__})")
    status = outcome.status_code
    return Failure(f"it answered {status} {responses.get(status, '')}".strip(), status, _retry_after_s(outcome))


def _words_of(url: str) -> re.Pattern[str]:
    """Matches each word of a URL, but for its scheme and its parameters' names. A short one must stand alone."""
    values = re.sub(r"^\w+://|[?&]\w+=", " ", url)
    words = sorted(set(re.findall(r"[^\W_]+", f"{values} {unquote(values)}")), key=len, reverse=True)
    return re.compile("|".join(word if len(word) > 3 else rf"(?<![^\W_]){word}(?![^\W_])" for word in words), re.I)


def _retry_after_s(response: Response) -> float:
    try:
        return min(Retry().parse_retry_after(response.headers.get("Retry-After", "0")), _LONGEST_RETRY_AFTER_S)
    except InvalidHeader:
        return 0
