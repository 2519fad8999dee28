import json

import pytest

from farwatch.edge.delivery.database import OutboxDatabase
from farwatch.tools.bench import backlog
from farwatch.tools.cli import main
from support import needs


@pytest.mark.slow
@pytest.mark.parametrize("scans_the_queue", [False, True])
def test_it_fails_only_if_a_message_of_a_long_queue_costs_more(tmp_path, monkeypatch, capsys, scans_the_queue):
    """Its clock is the count of SQLite's steps, so the machine's speed plays no part."""
    steps, mark_delivered = [], OutboxDatabase.mark_delivered

    def counted(database, *arguments):
        database._connection.set_progress_handler(lambda: steps.append(1), 1)
        if scans_the_queue:
            database._connection.execute("SELECT sum(kind) FROM events")
        mark_delivered(database, *arguments)
        database._connection.set_progress_handler(None, 1)

    needs.program("mosquitto", "apt-get install mosquitto")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(OutboxDatabase, "mark_delivered", counted)
    monkeypatch.setattr(backlog, "process_time", lambda: len(steps))
    monkeypatch.setattr(backlog, "_SHORT", 30)
    status = main(["bench", "outbox", "--messages", "300", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert [row["messages"] for row in result["queues"]] == [30, 300, 30]
    assert status == scans_the_queue
    assert result["ratio"] > 5 if scans_the_queue else result["ratio"] == pytest.approx(1, abs=0.1)
    assert list(tmp_path.iterdir()) == []
