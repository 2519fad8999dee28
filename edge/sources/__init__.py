"""Where frames come from."""

from farwatch.edge.sources.base import Source, SourceError
from farwatch.edge.sources.configured import open_source
from farwatch.edge.sources.footage import open_footage

__all__ = ["Source", "SourceError", "open_footage", "open_source"]
