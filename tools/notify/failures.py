"""Why a service did not take a notification. Apprise tells only that it did not, so its answers are read beneath it."""

import contextlib
import smtplib
import threading
from collections.abc import Iterator
from http.client import responses
from typing import Any, Literal, NamedTuple

from requests import RequestException, Response
from requests.adapters import HTTPAdapter
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

_LONGEST_RETRY_AFTER_S = 3600.0
_AFTER_A_REFUSED_LOGIN_S = 1800.0  # mail services lock an account that is tried too often
_TRY_LATER = (408, 429)

Cause = Literal["outage", "busy", "message", "address"]
"""The last two are refusals for good: of something in the request, and of its login or its recipient."""


class Failure(NamedTuple):
    reason: str
    cause: Cause = "outage"
    retry_after_s: float = 0
    quotation: str = ""
    """The server's own words, which may hold parts of its URL."""

    @property
    def is_refusal(self) -> bool:
        """Whether the service is there, and said no."""
        return self.cause != "outage"

    @property
    def is_permanent(self) -> bool:
        return self.cause in ("message", "address")


def failure_of(outcome: Response | RequestException) -> Failure:
    if isinstance(outcome, RequestException):
        return Failure(f"it cannot be reached ({type(outcome).__name__})")
    status, retry_after_s = outcome.status_code, _retry_after_s(outcome)
    reason = f"it answered {status} {responses.get(status, '')}".strip()
    if not 400 <= status < 500:
        return Failure(reason, "outage", retry_after_s)
    return Failure(reason, "busy" if status in _TRY_LATER or retry_after_s else "message", retry_after_s)


def _retry_after_s(response: Response) -> float:
    try:
        return min(Retry().parse_retry_after(response.headers.get("Retry-After", "0")), _LONGEST_RETRY_AFTER_S)
    except InvalidHeader:
        return 0


def _mail_failure(code: int, words: bytes | str, subject: str, cause: Cause) -> Failure:
    reason = f"it refused {subject} with SMTP's {code}"
    quotation = words if isinstance(words, str) else words.decode(errors="replace")
    if code < 500:
        return Failure(f"{reason}, for now", "outage", 0, quotation)
    return Failure(reason, cause, _AFTER_A_REFUSED_LOGIN_S if subject == "the login" else 0, quotation)


class _Answers(threading.local):
    noted: list[Failure | None] | None = None


_answers = _Answers()
_send_http, _log_in, _send_mail = HTTPAdapter.send, smtplib.SMTP.login, smtplib.SMTP.sendmail


@contextlib.contextmanager
def noting_answers() -> Iterator[list[Failure | None]]:
    """Collect what servers answer this thread. An HTTP request that succeeded is None."""
    _answers.noted = []
    try:
        yield _answers.noted
    finally:
        _answers.noted = None


def _note(answer: Failure | None) -> None:
    if _answers.noted is not None:
        _answers.noted.append(answer)


def _send_http_and_note(adapter: HTTPAdapter, *arguments: Any, **options: Any) -> Response:
    try:
        response = _send_http(adapter, *arguments, **options)
    except RequestException as error:
        _note(failure_of(error))
        raise
    _note(None if response.ok else failure_of(response))
    return response


def _log_in_and_note(smtp: smtplib.SMTP, *arguments: Any, **options: Any) -> tuple[int, bytes]:
    try:
        return _log_in(smtp, *arguments, **options)
    except smtplib.SMTPAuthenticationError as error:
        _note(_mail_failure(error.smtp_code, error.smtp_error, "the login", "address"))
        raise


def _send_mail_and_note(smtp: smtplib.SMTP, *arguments: Any, **options: Any) -> dict[str, tuple[int, bytes]]:
    try:
        refused = _send_mail(smtp, *arguments, **options)
    except smtplib.SMTPRecipientsRefused as error:
        _note_recipients(error.recipients)
        raise
    except smtplib.SMTPResponseException as error:
        _note(_mail_failure(error.smtp_code, error.smtp_error, "the message", "message"))
        raise
    except OSError as error:
        _note(Failure(f"it cannot be reached ({type(error).__name__})"))
        raise
    _note_recipients(refused)
    # The others have this letter. If Apprise heard of a refused cc, it would send it to them again.
    return refused if _answers.noted is None else {}


def _note_recipients(refused: dict[str, tuple[int, bytes]]) -> None:
    for code, words in refused.values():
        _note(_mail_failure(code, words, "an address", "address"))


HTTPAdapter.send = _send_http_and_note  # type: ignore[method-assign, assignment]
smtplib.SMTP.login = _log_in_and_note  # type: ignore[method-assign, assignment]
smtplib.SMTP.sendmail = _send_mail_and_note  # type: ignore[method-assign, assignment]
