"""A comment inside each picture that says what it shows, so that a later privacy zone spares what it misses."""

import re
from typing import Literal

from pydantic import BaseModel, ValidationError

from farwatch.edge.frame import Box

_MARK = b"farwatch "
_JFIF_BYTES = 20  # the start of the image and the segment that must come first


class PictureLabel(BaseModel, frozen=True):
    format: Literal[1] = 1
    frame_size: tuple[int, int]
    rotation: int
    close_up: Box | None
    """The part of the frame that is shown enlarged, unless that has been painted out."""
    masked: frozenset[str]
    """The keys of the privacy zones that are blank in it."""
    spared: frozenset[str] = frozenset()
    """In a snapshot that was masked afterwards, the event's other pictures that it showed clear of those zones."""

    @property
    def text(self) -> str:
        return f"{_MARK.decode()}{self.model_dump_json(exclude=None if self.spared else {'spared'})}"

    def on_jpeg(self, jpeg: bytes) -> bytes:
        comment = self.text.encode()
        return b"".join(
            [jpeg[:_JFIF_BYTES], b"\xff\xfe", (len(comment) + 2).to_bytes(2, "big"), comment, jpeg[_JFIF_BYTES:]]
        )


def label_of(content: bytes) -> PictureLabel | None:
    found = re.search(_MARK + rb"(\{.*?\})", content)
    try:
        return PictureLabel.model_validate_json(found[1]) if found else None
    except ValidationError:
        return None
