"""Fetches the files of a signed document in pieces, on a connection of its own, so that no alert waits for them."""

import contextlib
import hashlib
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection, Received
from farwatch.edge.delivery.link import Link
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.software import PIECE_BYTES, FilePurpose, SignedFile
from farwatch.edge.system.files import sync

_AHEAD = 4  # pieces, so that a long round trip does not set the pace
_REPORTED_STEP_BYTES = 1 << 20
_SPARE_BYTES = 20 << 20  # for the outbox
_MOST_TRIES = 2  # a power cut can spoil one, and each costs data


class Download(Link):
    """A file gets its hash as its name once it is whole and right. Until then, a break costs one piece at most."""

    def __init__(
        self, mqtt: MqttSettings, device: str, purpose: FilePurpose, files: Sequence[SignedFile], folder: Path
    ) -> None:
        super().__init__("download", mqtt, f"farwatch-{device}-{purpose}")
        self.order = mqtt, tuple(files)
        self.failure: str | None = None
        self._device, self._purpose, self._folder = device, purpose, folder
        self._missing = [file for file in files if not (folder / file.sha256).exists()]
        self._have = {file.sha256: self._stored_bytes(file) for file in self._missing}
        self._tries = Counter[str]()
        self._pieces: dict[str, bytes | None] = {}
        """By each topic that is subscribed to."""
        self.start()

    @property
    def fetching(self) -> dict[str, int]:
        """How much it has of each file that it lacks, coarsely, since each change costs a report."""
        have = {} if self.failure else self._have.copy()
        return {name: size - size % _REPORTED_STEP_BYTES for name, size in have.items()}

    def _is_wanted(self) -> bool:
        return bool(self._missing) and self.failure is None

    def _greet(self, connection: Connection) -> None:
        self._pieces = {}

    def _hear(self, message: Received) -> None:
        if message.payload and message.topic in self._pieces:
            self._pieces[message.topic] = message.payload
            self.wake()

    def _advance(self, connection: Connection) -> None:
        try:
            while self._is_wanted() and self._take_piece(connection, self._missing[0]):
                pass
        except OSError as error:
            self._give_up(f"its files cannot be stored in {self._folder}: {error.strerror}")

    def _take_piece(self, connection: Connection, file: SignedFile) -> bool:
        have = self._have[file.sha256]
        if have >= file.size:
            self._finish(file)
            return True
        starts = range(have, file.size, PIECE_BYTES)[:_AHEAD]
        wanted = [topics.of_piece(self._device, self._purpose, file.sha256, start // PIECE_BYTES) for start in starts]
        if not self._pieces and not self._has_room():
            return False
        for topic in [*self._pieces]:
            if topic not in wanted:
                connection.unsubscribe(topic)
                del self._pieces[topic]
        if new := [topic for topic in wanted if topic not in self._pieces]:
            self._pieces.update(dict.fromkeys(new))
            connection.subscribe(*new)
        if (piece := self._pieces[wanted[0]]) is None:
            return False
        if len(piece) != min(PIECE_BYTES, file.size - have):
            self._give_up(f"a piece of {file.sha256[:12]} has the wrong size: it was cut short, or altered")
            return False
        with os.fdopen(os.open(self._partial(file), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as partial:
            partial.truncate(partial.seek(have))
            partial.write(piece)
        self._have[file.sha256] += len(piece)
        return True

    def _finish(self, file: SignedFile) -> None:
        partial, digest = self._partial(file), hashlib.sha256()
        with partial.open("rb") as stored:
            while block := stored.read(1 << 20):
                digest.update(block)
        if digest.hexdigest() == file.sha256:
            sync(partial)
            partial.replace(self._folder / file.sha256)
            del self._missing[0], self._have[file.sha256]
            return
        partial.unlink()
        self._have[file.sha256] = 0
        self._tries[file.sha256] += 1
        if self._tries[file.sha256] >= _MOST_TRIES:
            self._give_up(f"the file {file.sha256[:12]} does not match its signed hash")

    def _has_room(self) -> bool:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        needed = sum(file.size for file in self._missing) - sum(self._have.values()) + _SPARE_BYTES
        if (free := shutil.disk_usage(self._folder).free) < needed:
            self._give_up(f"the disk is too full: it needs {needed / 1e6:.0f} MB, and has {free / 1e6:.0f}")
        return self.failure is None

    def _give_up(self, reason: str) -> None:
        self.failure = reason
        for file in self._missing:
            with contextlib.suppress(OSError):
                self._partial(file).unlink()

    def _stored_bytes(self, file: SignedFile) -> int:
        with contextlib.suppress(OSError):
            size = self._partial(file).stat().st_size
            return size if size == file.size else min(size, file.size - 1) // PIECE_BYTES * PIECE_BYTES
        return 0

    def _partial(self, file: SignedFile) -> Path:
        return self._folder / f"{file.sha256}.part"


class Downloader:
    """Keeps one download in step with what its owner wants."""

    def __init__(self, device: str, purpose: FilePurpose, state_dir: Path) -> None:
        self.folder = state_dir / purpose
        self._device, self._purpose = device, purpose
        self._download: Download | None = None
        self._reason = ""

    @property
    def fetching(self) -> dict[str, int]:
        return self._download.fetching if self._download else {}

    @property
    def failure(self) -> str | None:
        return self._download.failure if self._download else None

    def want(self, mqtt: MqttSettings | None, files: Sequence[SignedFile], reason: str) -> None:
        """A new `reason`, such as another document, gives files that have failed another chance."""
        if self._download and (self._download.order, self._reason) != ((mqtt, tuple(files)), reason):
            self._download.close(0.1)
            self._download = None
        if mqtt and files and self._download is None:
            self._download, self._reason = Download(mqtt, self._device, self._purpose, files, self.folder), reason
