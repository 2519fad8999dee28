import re
import socket
import ssl
import stat
from urllib.parse import urlsplit

import flask
import pytest

from farwatch.edge.errors import InputError
from farwatch.tools.console.access import Gate
from farwatch.tools.console.credentials import Credentials, set_password
from farwatch.tools.console.listening import Listener
from farwatch.tools.console.logins import Logins
from farwatch.tools.hub.database import Database
from support.broker import mosquitto
from support.console import ask, console_at, cookie_of, log_in
from support.tls import self_signed

PASSWORD = "a-long-password"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with mosquitto(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


def test_nothing_is_served_without_the_token_which_outlasts_a_restart(broker, tmp_path):
    (tmp_path / "history.sqlite").touch(0o644)
    with console_at(broker, tmp_path) as url:
        query = urlsplit(url).query
        for path in (
            "/",
            "/?token=%C3%A9",
            "/api/alerts",
            "/api/cameras",
            "/api/pictures/1",
        ):
            assert ask(url, path, token=False).status == 401
        assert ask(url, "/api/cameras/cam/save", {}, token=False).status == 401
        assert ask(url, "/api/cameras", headers={"Authorization": "Bearer wrong"}).status == 401
        assert log_in(url, "").status == 401
        assert ask(url, "/api/cameras").json == ask(url, f"/api/alerts?{query}", token=False).json == []
        entry = ask(url, f"/?{query}", token=False)
        assert (entry.status, entry.headers["Location"]) == (303, "/")
        assert "HttpOnly" in entry.headers["Set-Cookie"]
        secrets = [tmp_path / "token", *tmp_path.glob("history.sqlite*")]
        assert {stat.S_IMODE(path.stat().st_mode) for path in secrets} == {0o600}
    with console_at(broker, tmp_path) as url:
        assert urlsplit(url).query == query
        assert ask(url, "/api/alerts", token=False, headers=cookie_of(entry)).status == 200
        without_csrf = ask(url, "/api/cameras/cam/picture", {}, token=False, headers=cookie_of(entry))
        assert without_csrf.json == {"error": "this page is out of date: reload it"}
    (tmp_path / "token").chmod(0o644)
    with console_at(broker, tmp_path) as url:
        assert urlsplit(url).query != query
        assert ask(url, "/api/alerts", token=False, headers=cookie_of(entry)).status == 401


def test_logging_out_ends_every_copy_of_the_cookie_and_no_other_login(broker, tmp_path):
    def status(cookie):
        return ask(url, "/api/alerts", token=False, headers=cookie).status

    with console_at(broker, tmp_path) as url:
        entrance = f"/?{urlsplit(url).query}"
        copy, other = (cookie_of(ask(url, entrance, token=False)) for _ in range(2))
        page = ask(url, "/", token=False, headers=cookie_of(ask(url, entrance, token=False, headers=copy)))
        csrf = {"X-CSRFToken": re.search(r'"csrf-token" content="(.+?)"', page.content.decode())[1]}
        assert status(copy) == 200
        assert ask(url, "/api/logout", {}, token=False, headers=cookie_of(page) | csrf).status == 200
        assert (status(copy), status(other)) == (401, 200)
    with console_at(broker, tmp_path) as url:
        assert (status(copy), status(other)) == (401, 200)


def test_only_the_page_itself_is_served(broker, tmp_path):
    strangers = [{"Host": "other.example"}, {"Host": "localhost.other.example:80"}, {"Origin": "null"}]
    strangers += [{"Origin": "http://localhost:9"}, {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}]
    with console_at(broker, tmp_path) as url:
        for headers in strangers:
            assert ask(url, "/api/cameras", headers=headers).status == 403
            assert ask(url, "/api/cameras/cam/picture", {}, headers=headers).status == 403
        own = {"Host": "127.0.0.1:8642", "Origin": "http://127.0.0.1:8642", "Sec-Fetch-Site": "same-origin"}
        assert ask(url, "/api/cameras/cam/picture", {}, headers=own).status == 503
        link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
        assert [ask(url, path, headers=link).status for path in ("/", "/api/alerts")] == [401, 403]
        assert ask(url, "/api/cameras/+/picture", {}).status == 404
        assert ask(url, "/api/cameras/cam/picture", "{}").status == 415


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"address": "127.0.0.2"}, "needs --tls-cert and --tls-key, or --proxy"),
        ({"url": "https://cameras.test"}, "needs --tls-cert and --tls-key, or --proxy"),
        ({"address": "desk"}, "--listen takes an IP address"),
        ({"proxy": "127.0.0.2"}, "give --url"),
        ({"proxy": "127.0.0.2", "url": "http://cameras.test"}, "--url takes https"),
        ({"proxy": "127.0.0.2", "url": "https://cameras.test/farwatch"}, "with no path"),
        ({"proxy": "127.0.0.2", "url": "https://cameras.test"}, "needs a password"),
    ],
)
def test_it_is_never_shared_without_a_password_and_tls(broker, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause), console_at(broker, tmp_path, Listener(0, **options)):
        pass


def test_with_tls_a_password_gives_a_session_and_attempts_are_limited(broker, tmp_path):
    certificate, key = self_signed(tmp_path, "console")
    trusting = {"context": ssl.create_default_context(cafile=certificate)}
    trusting["context"].check_hostname = False
    set_password(tmp_path, PASSWORD)
    assert PASSWORD not in (tmp_path / "password").read_text()
    with pytest.raises(InputError, match="not a PEM certificate and its key"):
        Listener(0, "127.0.0.2", tls_cert=key, tls_key=certificate).bind()
    with console_at(broker, tmp_path, Listener(0, "127.0.0.2", tls_cert=certificate, tls_key=key)) as url:
        assert re.fullmatch(r"https://127\.0\.0\.2:\d+/", url)
        with socket.create_connection(("127.0.0.2", urlsplit(url).port)) as stalled:
            entry = log_in(url, PASSWORD, **trusting)
            with pytest.raises(BlockingIOError):  # the server did not have to give up on it first
                stalled.recv(1, socket.MSG_DONTWAIT)
        assert "Secure" in entry.headers["Set-Cookie"]
        assert ask(url, "/api/alerts", token=False, headers=cookie_of(entry), **trusting).status == 200
        token = (tmp_path / "token").read_text().strip()
        assert ask(f"{url}?token={token}", "/api/alerts", **trusting).status == 200
        assert ask(url, f"/api/alerts?token={token}", token=False, **trusting).status == 401
        assert ask(url, "/", headers={"Host": "other.test"}, **trusting).status == 403
        assert [log_in(url, guess, **trusting).status for guess in [*"abcde", PASSWORD]] == [401] * 5 + [429]


def test_on_every_address_it_takes_any_name_but_no_other_site_s_requests(tmp_path):
    set_password(tmp_path, PASSWORD)
    app = flask.Flask(__name__)
    app.add_url_rule("/api/alerts", "alerts", list)
    listener, credentials = Listener(8642, "0.0.0.0", tls_cert=tmp_path / "unread.pem"), Credentials(tmp_path)
    Gate(app, credentials, Logins(Database(tmp_path / "history.sqlite")), listener, listener.origin(8642))
    assert listener.origin(8642) == "https://localhost:8642"

    def status(**headers):
        return app.test_client().get("https://nas.test:9000/api/alerts", headers=headers).status_code

    token = f"Bearer {credentials.token}"
    assert status() == 401
    assert status(Authorization=token, Origin="https://nas.test:9000") == 200
    assert status(Authorization=token, Origin="https://other.test:9000") == 403


def test_behind_a_proxy_only_that_proxy_is_answered(broker, tmp_path):
    set_password(tmp_path, PASSWORD)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with console_at(broker, tmp_path, Listener(port, url="https://Cameras.test:443/", proxy="127.0.0.2")) as public:
        url, proxy = f"http://127.0.0.1:{port}/", {"source_address": ("127.0.0.2", 0)}
        forwarded = {"X-Forwarded-Proto": "https", "Origin": "https://cameras.test"}
        assert public == "https://cameras.test/"
        assert ask(url, "/", headers=forwarded).status == ask(url, "/", **proxy).status == 403
        for number in range(6):
            guess = log_in(url, "wrong", forwarded | {"X-Forwarded-For": f"127.0.1.{number}, 127.0.0.3"}, **proxy)
        assert guess.status == 429
        assert log_in(url, PASSWORD, forwarded | {"X-Forwarded-For": "127.0.0.4"}, **proxy).status == 303
