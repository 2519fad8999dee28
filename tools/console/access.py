"""Who may use the console: a browser with a session, or a script with the token."""

import hashlib
import re

from flask import Flask, abort, redirect, render_template, request, session
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError, CSRFProtect
from limits import parse, parse_many
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from werkzeug.wrappers import Response

from farwatch.tools.console.credentials import Credentials
from farwatch.tools.console.listening import Listener
from farwatch.tools.console.logins import LOGIN_LASTS, Logins

_TRIES_OF_ONE_ADDRESS, _TRIES_OF_ALL = parse_many("5/minute; 20/hour"), parse("200/hour")
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?")  # any port, for an SSH tunnel
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Gate:
    """Guards every route of `app`, and adds the page itself. The login is at the page's own address, so that the
    browser keeps the part after the #, which names an alert."""

    def __init__(self, app: Flask, credentials: Credentials, logins: Logins, listener: Listener, origin: str) -> None:
        self._credentials, self._listener, self._origin = credentials, listener, origin
        self._logins = logins
        self._tries = MovingWindowRateLimiter(MemoryStorage())
        app.config.update(
            SECRET_KEY=credentials.session_key,
            # Cookies know no ports, so two consoles on one machine need two names.
            SESSION_COOKIE_NAME=f"farwatch-{hashlib.sha256(credentials.session_key).hexdigest()[:8]}",
            SESSION_COOKIE_SAMESITE="Lax",
            SESSION_COOKIE_SECURE=listener.is_shared,
            SESSION_REFRESH_EACH_REQUEST=False,
            PERMANENT_SESSION_LIFETIME=LOGIN_LASTS,
            WTF_CSRF_CHECK_DEFAULT=False,
            WTF_CSRF_SSL_STRICT=False,  # the origin is checked here, where the proxy is known
            WTF_CSRF_TIME_LIMIT=None,
        )
        self._csrf = CSRFProtect(app)
        app.before_request(self._refuse_strangers)
        app.before_request(self._demand_login)
        app.after_request(_add_headers)
        app.register_error_handler(CSRFError, self._out_of_date)
        app.add_url_rule("/", "page", self._page)
        app.add_url_rule("/", "login", self._log_in, methods=["POST"])
        app.add_url_rule("/api/logout", "logout", self._log_out, methods=["POST"])

    def _refuse_strangers(self) -> None:
        """The host check stops DNS rebinding, and the rest stops pages that are open in other tabs."""
        host, own = request.headers.get("Host", "").lower(), self._origin
        if self._listener.proxy:
            if not self._listener.is_proxy(request.remote_addr or ""):
                abort(403, f"the console answers only through its proxy, at {own}")
            if _forwarded("Proto") != "https":
                abort(403, "the proxy must use HTTPS, and say so in X-Forwarded-Proto")
        elif self._listener.takes_any_name:  # a rebound name would have neither the cookie nor the password
            own = f"https://{host.removesuffix(':443')}"
        elif self._listener.is_shared:
            if f"https://{host.removesuffix(':443')}" != own:
                abort(403, f"the console answers only as {own}")
        elif _LOCAL_HOST.fullmatch(host):
            own = f"http://{host}"
        else:
            abort(403, "the console answers only as 127.0.0.1 or localhost")
        is_link = request.endpoint == "page" and request.headers.get("Sec-Fetch-Dest") == "document"
        is_own = is_link or request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        if request.headers.get("Origin", own) != own or not is_own:
            abort(403, "the console refuses requests from other sites; type its address into the browser")

    def _demand_login(self) -> None:
        if self._has_token():
            return
        if request.endpoint not in ("static", "page", "login") and not self._is_logged_in():
            abort(401, "log in, or send the token as Authorization: Bearer TOKEN")
        self._csrf.protect()

    def _has_token(self) -> bool:
        """A proxy's log would keep a token that is in the address."""
        in_address = None if self._listener.is_shared else request.args.get("token")
        return self._credentials.is_token((request.authorization and request.authorization.token) or in_address or "")

    def _page(self) -> ResponseReturnValue:
        if "token" in request.args and (self._has_token() or self._is_logged_in()):
            return self._admit()
        if not self._is_logged_in():
            return self._login_form("That token is not this console's." * ("token" in request.args), 401)
        session.modified = True  # each visit renews the session
        return render_template("index.html", can_log_out=self._listener.is_shared)

    def _log_in(self) -> ResponseReturnValue:
        secret = request.form.get("password", "")
        if not self._listener.is_shared and self._credentials.is_token(secret):
            return self._admit()
        peer = (self._listener.proxy and _forwarded("For")) or request.remote_addr or ""
        may_try = all(self._tries.hit(limit, peer) for limit in _TRIES_OF_ONE_ADDRESS)
        if not (may_try and self._tries.hit(_TRIES_OF_ALL)):
            return self._login_form("There have been too many attempts. Try again later.", 429)
        if not self._credentials.is_password(secret):
            return self._login_form("That is not right.", 401)
        for limit in _TRIES_OF_ONE_ADDRESS:
            self._tries.clear(limit, peer)
        return self._admit()

    def _is_logged_in(self) -> bool:
        return self._logins.is_open(session.get("login"))

    def _admit(self) -> Response:
        if not self._is_logged_in():  # or Log out would miss the copies of the earlier cookie
            session["login"] = self._logins.begin()
        session.permanent = True
        return redirect("/", 303)

    def _log_out(self) -> dict[str, str]:
        if self._is_logged_in():
            self._logins.end(session["login"])
        session.clear()
        return {}

    def _out_of_date(self, _: Exception) -> ResponseReturnValue:
        if request.endpoint == "login":
            return self._login_form("This page was out of date, or the browser refuses cookies. Try again.", 400)
        return {"error": "this page is out of date: reload it"}, 400

    def _login_form(self, fault: str, status: int) -> ResponseReturnValue:
        return render_template("login.html", fault=fault, is_shared=self._listener.is_shared), status


def _forwarded(what: str) -> str:
    """The last value is the proxy's own. Any before it are the client's."""
    return request.headers.get(f"X-Forwarded-{what}", "").rpartition(",")[2].strip()


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response
