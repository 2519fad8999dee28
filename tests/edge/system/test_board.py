import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from farwatch.edge.system import board

MOUNTS = r"""
1 0 179:2 / / rw - ext4 /dev/mmcblk0p2 rw
2 1 0:20 / /tmp rw shared:5 - tmpfs tmpfs rw,size=9k
3 2 179:3 / /tmp/my\040disk rw - ext4 /dev/mmcblk0p3 rw
4 1 0:30 / /opt rw - overlay overlayroot rw,lowerdir=/a,upperdir=/b,workdir=/c
5 1 253:0 / /srv rw - ext4 /dev/zram1 rw
"""


def test_a_pi_reports_its_model_heat_and_supply(tmp_path):
    assert (board.preset(tmp_path), board.temperature_c(tmp_path), board.undervoltage(tmp_path)) == (None, None, None)
    for name, text in {
        "firmware/devicetree/base/model": "Raspberry Pi 5 Model B Rev 1.0\0",
        "class/thermal/thermal_zone0/temp": "61340\n",
        "class/thermal/thermal_zone1/temp": "-5000\n",
        "class/thermal/thermal_zone2/temp": "",
        "class/hwmon/hwmon2/name": "rpi_volt\n",
        "class/hwmon/hwmon2/in0_lcrit_alarm": "1\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (board.preset(tmp_path), board.temperature_c(tmp_path), board.undervoltage(tmp_path)) == ("pi5", 61.3, True)


@pytest.mark.parametrize(
    ("path", "size", "backing"),
    [
        ("/tmpx/a", 0, None),
        ("/tmp/a", 0, "tmpfs"),
        ("/tmp/my disk/a", 0, None),
        ("/srv/a", 0, "zram"),
        ("/opt/a", 10**8, "a RAM overlay"),
        ("/opt/a", 10**14, None),
    ],
)
def test_state_in_ram_is_recognised(tmp_path, monkeypatch, path, size, backing):
    (tmp_path / "mountinfo").write_text(MOUNTS)
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_blocks=size, f_frsize=1))
    assert board.ram_backing(Path(path), tmp_path / "mountinfo") == backing
