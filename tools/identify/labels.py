"""What an event can be called."""

from typing import Final, Literal, get_args

Label = Literal["person", "vehicle", "animal", "bird", "aircraft", "boat", "unknown"]
LABELS: tuple[Label, ...] = get_args(Label)
UNKNOWN: Final = "unknown"

Part = tuple[int, int, int, int]
"""Of a picture: x, y, width and height."""
