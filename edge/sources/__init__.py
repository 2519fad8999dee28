"""Where frames come from."""

from farwatch.edge.sources.base import Source, SourceError
from farwatch.edge.sources.opening import open_footage, open_source

__all__ = ["Source", "SourceError", "open_footage", "open_source"]
