"""What runs on the board: source, detector, events, outbox, broker."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from farwatch.edge.detector.detector import Detector

__all__ = ["Detector"]


def __getattr__(name: str) -> object:
    """Load Numba only for those who ask for the detector, so that other commands start at once."""
    if name != "Detector":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from farwatch.edge.detector.detector import Detector

    return Detector
