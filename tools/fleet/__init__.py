"""The operator's side of a fleet: its file, what the broker knows of its devices, and rolling changes out."""

from farwatch.tools.fleet.editing import edit_device
from farwatch.tools.fleet.planning import plan

__all__ = ["edit_device", "plan"]
