"""Leaves the pieces of signed files on the broker, a little ahead of each device, and clears them behind it."""

import itertools
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection, Receipt, Received
from farwatch.edge.errors import InputError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.documents import digest_of
from farwatch.edge.protocol.payload import new_id
from farwatch.edge.protocol.software import MAX_FILE_BYTES, PIECE_BYTES, FilePurpose, SignedFile
from farwatch.edge.system.files import read_whole

AHEAD_BYTES = 4 << 20
"""The most that the broker holds for one device, and so what an offline one can fetch by itself."""

_WINDOW = 10


def read_signed_file(path: Path, most_bytes: int = MAX_FILE_BYTES) -> tuple[SignedFile, bytes]:
    if not (content := read_whole(path, most_bytes)):
        raise InputError(f"{path}: this file is empty")
    return SignedFile(sha256=digest_of(content), size=len(content)), content


class Feeder:
    """It connects when it is first needed. `contents` is by SHA-256."""

    def __init__(self, settings: MqttSettings, contents: Mapping[str, bytes]) -> None:
        self.contents, self._settings = contents, settings
        self._connection: Connection | None = None
        self._held: dict[tuple[str, FilePurpose], set[str]] = {}
        self._fed: dict[tuple[str, FilePurpose], Mapping[str, int]] = {}
        self._found: set[str] = set()

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def feed(self, device: str, purpose: FilePurpose, fetching: Mapping[str, int]) -> bool:
        """`fetching` is how many bytes the device has of each file that it lacks. Return whether that is news."""
        if self._fed.get((device, purpose)) == fetching:
            return False
        self._fed[device, purpose] = fetching
        pieces = (
            (topics.of_piece(device, purpose, name, start // PIECE_BYTES), name, start)
            for name, have in fetching.items()
            for start in range(max(0, have - have % PIECE_BYTES), len(self.contents.get(name, b"")), PIECE_BYTES)
        )
        wanted = {topic: (name, start) for topic, name, start in itertools.islice(pieces, AHEAD_BYTES // PIECE_BYTES)}
        link = self._connection = self._connection or Connection(
            self._settings, f"fw-{new_id()[:20]}", on_message=self._note
        )
        if (device, purpose) in self._held:
            held = right = self._held[device, purpose]
        else:
            held, right = self._left_by_earlier_runs(link, device, purpose), set()
        changes = dict.fromkeys(held - set(wanted), b"")
        for topic, (name, start) in wanted.items():
            if topic not in right:
                changes[topic] = self.contents[name][start : start + PIECE_BYTES]
        self._held[device, purpose] = set(wanted)
        receipts, what = deque[Receipt](), f"a piece of {PIECE_BYTES:,} bytes for {device}"
        for topic, piece in changes.items():
            receipts.append(link.publish(topic, piece, retain=True))
            while len(receipts) >= min(_WINDOW, link.max_in_flight):
                link.confirm(receipts.popleft(), what)
        for receipt in receipts:
            link.confirm(receipt, what)
        return True

    def _left_by_earlier_runs(self, link: Connection, device: str, purpose: FilePurpose) -> set[str]:
        pattern, self._found = topics.of_piece(device, purpose, "+", "+"), set()
        link.confirm(link.subscribe(pattern, qos=0), pattern)
        link.unsubscribe(pattern)
        # At QoS 0 nothing waits for a window, so all that is retained is ahead of one more acknowledgement.
        link.confirm(link.subscribe(topics.topic(device, topics.COMMAND, purpose, "none"), qos=0), pattern)
        return {topic for topic in self._found.copy() if topic.startswith(pattern.removesuffix("+/+"))}

    def _note(self, message: Received) -> None:
        self._found.add(message.topic)
