import json
import subprocess

import pytest

from farwatch.tools.bench.daemon_process import FARWATCH
from support import needs


@pytest.mark.slow
def test_a_short_soak_loses_nothing_and_does_not_grow():
    needs.program("mosquitto", "apt-get install mosquitto")
    command = [FARWATCH, "bench", "soak", "--frames", "10000", "--json"]
    figures = json.loads(subprocess.run(command, stdout=subprocess.PIPE, timeout=600).stdout)
    assert (figures["messages"] > 10, figures["lost"], figures["grown"]) == (True, 0, [])
