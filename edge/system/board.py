"""What Linux says about the board."""

import contextlib
import os
import re
from pathlib import Path

HOT_C = 80.0  # where a Pi starts to throttle

_SYS = Path("/sys")
_PRESET_OF_MODEL = {
    "Raspberry Pi 5": "pi5",
    "Compute Module 5": "pi5",
    "Raspberry Pi": "pi4",
    "Jetson": "jetson-orin",
    "Orin": "jetson-orin",
}


def temperature_c(sysfs: Path = _SYS) -> float | None:
    """The hottest thermal zone."""
    readings = [_number(zone) for zone in sysfs.glob("class/thermal/thermal_zone*/temp")]
    return max((round(reading / 1000, 1) for reading in readings if reading is not None), default=None)


def undervoltage(sysfs: Path = _SYS) -> bool | None:
    """Whether a Pi's supply has just sagged. Other boards do not say."""
    for monitor in sysfs.glob("class/hwmon/hwmon*"):
        if _text(monitor / "name") == "rpi_volt":
            return bool(_number(monitor / "in0_lcrit_alarm"))
    return None


def cores() -> int:
    """That this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def preset(sysfs: Path = _SYS) -> str | None:
    model = _text(sysfs / "firmware/devicetree/base/model")
    return next((name for mark, name in _PRESET_OF_MODEL.items() if mark in model), None)


def ram_backing(path: Path, mountinfo: Path = Path("/proc/self/mountinfo")) -> str | None:
    """The kind of RAM file system that holds a path, or None if it is on a disk."""
    path, deepest, kind, source, options = path.resolve(), Path("/"), "", "", ""
    for line in _text(mountinfo).splitlines():
        fields, _, filesystem = line.partition(" - ")
        point = Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), fields.split()[4]))
        if path.is_relative_to(point) and point.is_relative_to(deepest):
            deepest, (kind, source, options) = point, filesystem.split(" ", 2)
    if kind in ("tmpfs", "ramfs", "rootfs") or source.startswith("/dev/zram"):
        return "zram" if source.startswith("/dev/zram") else kind
    if kind == "overlay" and "upperdir=" in options:
        # The upper layer is often mounted out of sight, but an overlay reports that layer's size as its own.
        sizes = os.statvfs(deepest)
        if sizes.f_blocks * sizes.f_frsize <= memory_bytes():
            return "a RAM overlay"
    return None


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):  # a Jetson's sleeping zones answer EAGAIN, for which read() gives None
        return (path.read_bytes() or b"").decode(errors="replace").strip()
    return ""


def _number(path: Path) -> int | None:
    text = _text(path)
    return int(text) if text.lstrip("-").isdigit() else None
