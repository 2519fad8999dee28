"""The config file: its sections, and how it is read."""

from farwatch.edge.config.loading import load_config
from farwatch.edge.config.tables import Config

__all__ = ["Config", "load_config"]
