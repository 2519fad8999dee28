"""The operator's side of a fleet: its file, what the broker knows of its devices, and rolling changes out."""

from farwatch.tools.fleet.editing import edit_device
from farwatch.tools.fleet.file import Device, Fleet, load_fleet
from farwatch.tools.fleet.planning import Change, DevicePlan, plan, plan_device
from farwatch.tools.fleet.survey import DeviceView, Survey

__all__ = [
    "Change",
    "Device",
    "DevicePlan",
    "DeviceView",
    "Fleet",
    "Survey",
    "edit_device",
    "load_fleet",
    "plan",
    "plan_device",
]
