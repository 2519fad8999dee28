"""A sender before real ntfy and SMTP servers, and before stand-ins for Slack and Discord."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from apprise import URLBase
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack

from farwatch.edge.errors import InputError
from farwatch.edge.protocol.payload import new_id
from farwatch.tools.bench.loopback import HOST, free_port
from farwatch.tools.hub.database import Database
from farwatch.tools.hub.history import History
from farwatch.tools.notify import pacing, sender
from farwatch.tools.notify.destination import Destination, Notification, PartsTaken, share_daily_caps
from farwatch.tools.notify.news import Bulletin
from farwatch.tools.notify.sender import Sender
from farwatch.tools.notify.store import Store
from farwatch.tools.notify.wording import Wording
from support.broker import eventually
from support.messages import alert
from support.people import MailServer, jpeg_of, ntfy_server

CONSOLE = "https://console.example.org"
CLIP = b"\0\0\0\x20ftypisom" + bytes(100)


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(URLBase, "throttle", lambda *_, **__: None)
    monkeypatch.setattr(pacing, "_QUIET_S", 0)
    monkeypatch.setattr(sender, "_PAUSES_S", (0.02, 0.05))
    monkeypatch.setattr(sender, "_PAUSES_WHEN_REFUSED_S", (0.02, 0.05))


class Debts:
    """What one URL is owed."""

    def __init__(self, database, url):
        self._history = History(database)
        self._store, self._destination = Store(database, self._history), Destination(url, "the test")
        share_daily_caps([self._destination])
        self._sender = None

    def owe(self, news):
        self._store.owe(news, new_id(), {self._destination.id: 0}, time.time())
        if self._sender:
            self._sender.wake()

    def alert(self, **fields):
        news = alert(event=new_id(), time=time.time(), **fields)
        self._history.add_picture(news.device, news.event, "snapshot", 1, jpeg_of(news.event))
        self._history.add_picture(news.device, news.event, "clip", 1, CLIP)
        self.owe(news)
        return news.event

    def waiting(self):
        return len(self._store.owed(self._destination.id, None, time.time(), 999))

    @contextlib.contextmanager
    def sending(self):
        self._sender = Sender(self._destination, Wording(None, CONSOLE), self._store)
        self._sender.start()
        try:
            yield self._sender
        finally:
            self._sender.stop()
            self._sender.join(30)


@pytest.fixture
def outbox(tmp_path):
    with contextlib.closing(Database(tmp_path / "history", durable=False)) as database:
        yield lambda url: Debts(database, url)


@pytest.fixture(scope="module")
def ntfy(tmp_path_factory):
    with ntfy_server(tmp_path_factory.mktemp("ntfy")) as server:
        yield server


def fault(title="mast is blind", **fields):
    return Bulletin(device="mast", time=time.time(), title=title, text="covered", **fields)


def send_all(owed):
    with owed.sending() as running:
        eventually(lambda: not owed.waiting())
    return running


@pytest.mark.parametrize(
    ("options", "priorities", "link"),
    [("", [4, 4, None], None), ("&priority=low&click=https://example.org/", [2, 2, 2], "https://example.org/")],
)
def test_ntfy_wakes_a_phone_and_opens_the_alert_unless_the_url_says_otherwise(outbox, ntfy, options, priorities, link):
    owed = outbox(ntfy.url(topic := new_id()) + options)
    name = owed.alert(label="person")
    owed.owe(fault())
    owed.owe(fault("Daily check", is_routine=True))
    send_all(owed)
    messages = ntfy.messages(topic)
    assert [message.get("priority") for message in messages] == priorities
    assert [message.get("click") for message in messages] == [link or f"{CONSOLE}/#/alerts/{name}", link, link]
    assert ntfy.picture(messages[0]) == jpeg_of(name)


def test_neither_a_person_nor_a_fault_is_buried_in_a_digest(outbox, ntfy):
    owed = outbox(ntfy.url(topic := new_id()))
    for _ in range(10):
        owed.alert(label="animal")
    owed.owe(fault())
    owed.alert(label="person")
    send_all(owed)
    person, blind, digest = (message["title"] for message in ntfy.messages(topic))
    assert (person.startswith("Person at"), blind, digest.startswith("10 alerts")) == (True, "mast is blind", True)


def test_a_cap_holds_back_animals_but_not_a_person_and_outlasts_a_restart(outbox, ntfy):
    owed = outbox(ntfy.url(topic := new_id()) + "&daily_cap=20")
    for _ in range(2):
        owed.alert(label="animal")
        send_all(owed)
    owed.alert(label="animal")
    with owed.sending():
        for count in (3, 4):
            owed.alert(label="person")
            eventually(lambda count=count: len(ntfy.messages(topic)) == count)
    assert [message["title"].split()[0] for message in ntfy.messages(topic)] == ["Animal"] * 2 + ["Person"] * 2
    assert owed.waiting() == 1


def test_the_urls_of_one_account_share_its_cap():
    """Nothing is sent."""
    urls = ["ntfys://ntfy.sh/one", "ntfy://two/three?mode=cloud", "ntfys://ntfy.sh/paid?daily_cap=2500"]
    urls += [f"ntfy://{HOST}/own?mode=private", f"pover://{'u' * 30}@{'a' * 30}", f"json://{HOST}?daily_cap=0"]
    destinations = [Destination(url, "the test") for url in urls]
    share_daily_caps(destinations)
    assert [destination.daily_cap for destination in destinations] == [62.5, 62.5, 625, None, 322, None]
    with pytest.raises(InputError, match="the test: daily_cap is a whole number"):
        Destination("ntfys://ntfy.sh/one?daily_cap=-1", "the test")


@contextlib.contextmanager
def chat_server(answer):
    """Yield its address and its requests, as paths and bodies. `answer` gives the status and JSON for one."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append((self.path, self.rfile.read(int(self.headers.get("Content-Length", 0)))))
            status, reply = answer(*requests[-1])
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}", requests
        finally:
            server.shutdown()


def test_slack_that_refuses_files_gets_each_text_once(outbox, monkeypatch, caplog):
    def answer(path, _body):
        return 200, {"ok": True, "channel": "C1"} if "postMessage" in path else {"ok": False, "error": "missing_scope"}

    with chat_server(answer) as (address, requests):
        monkeypatch.setattr(NotifySlack, "api_url", address + "/{}")
        owed = outbox("slack://xoxb-1234-1234-abc124/#guards")
        owed.alert()
        assert send_all(owed).fault is None
    assert [path for path, _ in requests].count("/chat.postMessage") == 1
    assert "took the text, but not its picture" in caplog.text


@pytest.mark.parametrize(("statuses", "clips"), [([], 1), ([502, 429], 3), ([413], 1)])
def test_discord_gets_the_clip_and_nothing_twice_whatever_becomes_of_it(outbox, monkeypatch, statuses, clips):
    refusals = iter(statuses)
    with chat_server(lambda _, body: (next(refusals, 200) if CLIP in body else 200, {})) as (address, requests):
        monkeypatch.setattr(NotifyDiscord, "notify_url", address)
        owed = outbox(f"discord://{'1' * 24}/{'t' * 64}?batch=no")
        name = owed.alert()
        with owed.sending() as running:
            eventually(lambda: not owed.waiting() and running.fault is None)
    marks = f"event {name[:8]}".encode(), jpeg_of(name), CLIP
    assert [sum(mark in body for _, body in requests) for mark in marks] == [1, 1, clips]


class ChoosyMailServer(MailServer):
    def __init__(self, **answers):
        super().__init__()
        self.answers, self.asked, self.received = answers, [], []

    async def handle_RCPT(self, _server, _session, envelope, address, _options):  # noqa: N802
        self.asked.append(mailbox := address.partition("@")[0])
        refusal = self.answers.get(mailbox)  # read once, since a test may change them meanwhile
        if not refusal:
            envelope.rcpt_tos.append(mailbox)
        return refusal or "250 OK"

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        self.received += envelope.rcpt_tos
        return "250 OK"


@pytest.mark.parametrize("other", [",gone@example.org", "&cc=gone@example.org"])
def test_a_dead_address_is_named_as_a_fault_and_costs_the_other_no_copy(outbox, other):
    with ChoosyMailServer(gone="550 gone@example.org is unknown") as mail:
        owed = outbox(mail.url() + other)
        owed.alert()
        owed.alert()
        problem = send_all(owed).fault
    assert (mail.received, mail.asked.count("gone")) == (["guard"] * 2, 2)
    assert problem.endswith("was told only in part: it refused an address with SMTP's 550: *@*.* is unknown")


def test_a_full_mailbox_holds_up_no_other_and_gets_its_alerts_later(outbox):
    with ChoosyMailServer(full="452 Try later") as mail:
        owed = outbox(mail.url() + ",full@example.org")
        with owed.sending() as running:
            for count in (1, 2):
                owed.alert()
                eventually(lambda count=count: mail.received == ["guard"] * count and mail.asked.count("full") > count)
            mail.answers.clear()
            eventually(lambda: len(mail.received) >= 4 and running.fault is None)
    assert mail.received == ["guard", "guard", "full", "full"]


def test_a_wrong_password_is_tried_once_in_half_an_hour_and_loses_nothing(outbox):
    connections = set()

    def refuse(_server, session, *_):
        connections.add(session.peer)
        return AuthResult(success=False, handled=False)

    server = Controller(object(), HOST, free_port(), authenticator=refuse, auth_require_tls=False, ready_timeout=60)
    server.start()
    url = f"mailto://guard:wrong@{HOST}:{server.port}?from=relay@example.org&to=guard@example.org"
    try:
        owed = outbox(url)
        owed.alert()
        with owed.sending() as running:
            eventually(lambda: "it refused the login with SMTP's 535" in str(running.fault))
        assert (len(connections), owed.waiting()) == (1, 1)
        assert Destination(url, "the test").send(Notification("a", "b"), PartsTaken()).retry_after_s == 1800
    finally:
        server.stop()
