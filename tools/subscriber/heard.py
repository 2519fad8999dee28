"""What subscribers read of the devices' messages. All of it is untrusted, and a later device may say more."""

from datetime import datetime, timezone
from typing import Annotated, Any

from pydantic import AwareDatetime, Field

from farwatch.edge.config.section import Name
from farwatch.edge.protocol.commands import Index, Side
from farwatch.edge.protocol.events import Position
from farwatch.edge.protocol.payload import Payload

Word = Annotated[str, Field(max_length=128)]
Count = Annotated[int, Field(ge=0, le=1 << 53)]
Score = Annotated[float, Field(ge=-1e15, le=1e15)]


class HeardMessage(Payload):
    id: Word
    device: Name
    time: AwareDatetime
    time_trusted: bool = True

    def when(self, received: float) -> float:
        """In Unix time. A wrong clock must neither bury an alert nor pin it to the top of the list."""
        claimed = (self.time - datetime.fromtimestamp(0, timezone.utc)).total_seconds()
        return min(claimed, received) if self.time_trusted else received


class HeardEvent(HeardMessage):
    event: Word
    type: Word
    seq: Count
    stream: Word | None = None
    score: Score
    threshold: Score
    margin: Score | None = None
    box: tuple[Index, Index, Index, Index]
    frame_size: tuple[Side, Side] | None = None
    position: Position | None = None
    zones: tuple[Word, ...] = Field(default=(), max_length=64)
    path: tuple[tuple[Score, Score], ...] = Field(default=(), max_length=256)
    duration_s: Score = 0
    reason: Word | None = None
    test: bool = False


class HeardNotice(HeardMessage):
    text: str = Field(max_length=2000)


class HeardHealth(Payload):
    state: Word
    reason: str | None = None
    fps: float | None = None
    version: Word | None = None
    armed: bool = True
    problems: tuple[str, ...] = ()
    temperature_c: float | None = None


class WatchTables(Payload):
    detector: dict[str, Any] = Field(default_factory=dict)
    zones: dict[str, Any] = Field(default_factory=dict)


class HeardReport(Payload):
    revision: Count | None = None
    state: Word | None = None
    reason: str | None = None
    config: WatchTables | None = None
    local: WatchTables = WatchTables()
