import json

import pytest

from farwatch.tools.cli import main
from support import needs


@pytest.mark.slow
def test_each_queue_is_drained_and_nothing_is_left_behind(tmp_path, monkeypatch, capsys):
    needs.program("mosquitto", "apt-get install mosquitto")
    monkeypatch.chdir(tmp_path)
    status = main(["bench", "outbox", "--messages", "30", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert status == (result["ratio"] >= 1.5)
    assert [(row["messages"], row["ms until synced"] > 0) for row in result["queues"]] == [(30, True)] * 3
    assert list(tmp_path.iterdir()) == []
