import contextlib
import sqlite3

import pytest

from farwatch.edge.fleet.ledger import Ledger, read_ledger
from farwatch.edge.upgrade import backup
from support.delivery import ends, opened, stored, waiting


@pytest.fixture
def stream(tmp_path):
    """Two alerts wait when a trial begins."""
    (tmp_path / "fleet.json").write_text(Ledger(device="cam", highest_revision=7).model_dump_json())
    with opened(tmp_path) as outbox:
        stored(outbox, *ends(2))
    backup.keep(tmp_path, alerts_wait=True)
    return outbox.state.stream


def test_alerts_of_the_trial_stay_if_the_old_version_can_read_them(tmp_path, stream):
    with opened(tmp_path) as outbox:
        stored(outbox, *ends(1))
    backup.restore(tmp_path)
    with opened(tmp_path) as outbox:
        assert (waiting(outbox), outbox.state.stream) == ([1, 2, 3], stream)


def test_the_waiting_alerts_and_the_config_return_if_the_trial_converted_them(tmp_path, stream):
    with contextlib.closing(sqlite3.connect(tmp_path / "outbox.sqlite")) as database:
        database.executescript("DELETE FROM events; PRAGMA user_version = 99")
    (tmp_path / "fleet.json").write_text('{"format": 2}')
    backup.restore(tmp_path)
    with opened(tmp_path) as outbox:
        assert (waiting(outbox, "stream"), outbox.state.stream != stream) == ([stream] * 2, True)
    assert (read_ledger(tmp_path, "cam").highest_revision, (tmp_path / "before-upgrade").exists()) == (7, False)
