"""What `command/resend` and `command/picture` do."""

import bisect
import json
from collections import deque
from concurrent.futures import Future
from datetime import datetime

from farwatch.edge.delivery.commands import Allowance, CommandServer, Replies, result_of
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.outgoing import Kind
from farwatch.edge.delivery.picture_link import PictureLink
from farwatch.edge.delivery.size_limit import fitted
from farwatch.edge.errors import FarwatchError
from farwatch.edge.evidence.live_picture import ScoredFrame, live_picture
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import PictureCommand, ResendCommand, ResendReply
from farwatch.edge.protocol.events import Message

RESENDS_PER_MINUTE = 3000
REQUEST_COST = 100
"""A request to resend counts as so many messages."""
TOO_MANY_RESENDS = "this device has resent as much as it may for now: ask again in a few seconds"
OVER_BUDGET = "outbox.daily_budget_mb is spent: ask again later"
TOO_MANY_PICTURES = "this device has sent as many pictures as commands.pictures_per_minute allows"

_PAGE_MESSAGES = 20
_PAGE_BYTES = 8000  # an alert may have to wait behind one page
_MOST_AWAITING_FRAME = 4


class Resender:
    """Answers with a range of event messages, whether or not they were delivered before."""

    def __init__(self, server: CommandServer, outbox: Outbox) -> None:
        self._server, self._outbox = server, outbox
        self._allowance = Allowance(RESENDS_PER_MINUTE, burst_s=60)

    def handle(self, command: ResendCommand) -> Replies:
        if command.first > command.last:
            raise FarwatchError("first is greater than last")
        if self._allowance.is_spent:
            raise FarwatchError(TOO_MANY_RESENDS)
        self._allowance.spend(REQUEST_COST)
        stream = command.stream or self._outbox.state.stream
        first = max(command.first, self._outbox.state.first_seq.get(stream, 1))
        if command.since:
            first = self._first_since(command.since, stream, range(first, command.last + 1))
        skipped = first > max(command.first, 1) or None
        page = ResendReply(
            id=command.id, ok=True, first=first, last=command.last, skipped=skipped, more=False, events=[]
        )
        while True:
            filled = self._fill(page, stream)
            if not self._outbox.budget.admits(Kind.UPDATE, len(filled.model_dump_json())):
                raise FarwatchError(OVER_BUDGET)
            self._allowance.spend(len(filled.events))
            yield filled
            if not filled.more:
                return
            page = page.model_copy(update={"first": filled.last + 1, "skipped": None})

    def _fill(self, empty: ResendReply, stream: str) -> ResendReply:
        room = self._server.room_for(empty.id) - len(empty.model_dump_json())
        events, size, last = list[bytes](), 0, empty.last
        for count, message in enumerate(self._outbox.find(stream, empty.first, last, _PAGE_MESSAGES + 1)):
            payload = fitted(topics.EVENT, message.payload_from(self._server.device), room)
            if count == _PAGE_MESSAGES or (events and size + len(payload) > min(room, _PAGE_BYTES)):
                last = message.seq - 1
                break
            if len(payload) <= room:
                events.append(payload)
                size += len(payload) + 1
        more = last < empty.last and not self._allowance.is_spent
        return empty.model_copy(update={"last": last, "more": more, "events": list(map(json.loads, events))})

    def _first_since(self, since: datetime, stream: str, seqs: range) -> int:
        def is_recent(seq: int) -> bool:
            found = self._outbox.find(stream, seq, seqs.stop - 1, 1)
            return not found or Message.model_validate_json(found[0].payload).time >= since

        return seqs.start + bisect.bisect_left(seqs, True, key=is_recent)


class LivePictures:
    """Answers with a picture of the next frame. It is not worth keeping, nor the wear on an SD card."""

    def __init__(self, link: PictureLink, per_minute: float) -> None:
        self._link, self._allowance = link, Allowance(per_minute, burst_s=10)
        self._awaiting_frame = deque[Future[ScoredFrame | None]]()
        self._is_busy = False  # one at a time, so that only one frame is kept

    def show(self, scored: ScoredFrame) -> None:
        """Take each scored frame. This never waits."""
        if self._awaiting_frame and not self._is_busy:
            self._is_busy = True
            self._awaiting_frame.popleft().set_result(scored)

    def handle(self, command: PictureCommand) -> Replies:
        if self._allowance.is_spent:
            raise FarwatchError(TOO_MANY_PICTURES)
        self._allowance.spend(1)
        if len(self._awaiting_frame) >= _MOST_AWAITING_FRAME:
            self._awaiting_frame.popleft().set_result(None)
        self._awaiting_frame.append(next_frame := Future[ScoredFrame | None]())
        scored = yield from result_of(next_frame)
        if scored is None:
            raise FarwatchError("no frame came before later requests took this one's place")

        def encode() -> bytes:
            command.check_is_in_time()  # frames may have been away for hours
            return live_picture(command, scored).model_dump_json().encode()

        try:
            sent = self._link.send_soon(f"{topics.REPLY}/{command.id}", encode, scored.frame.zones)
            if refusal := (yield from result_of(sent)):
                raise FarwatchError(f"the picture was not sent: {refusal}")
        finally:
            self._is_busy = False
