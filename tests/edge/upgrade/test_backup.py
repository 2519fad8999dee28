import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.fleet.ledger import Ledger, read_ledger
from farwatch.edge.privacy.file import PrivacyFile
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


@pytest.mark.parametrize("trial", ["converts the file", "forgets where the zones lie, and adds one"])
def test_the_places_of_the_privacy_zones_return_and_a_new_zone_stays(tmp_path, trial):
    path = Path(shutil.copy(Path(__file__).parents[2] / "stored/version-2/state/privacy.json", tmp_path))
    before = json.loads(path.read_text())
    backup.keep(tmp_path, alerts_wait=False)
    added = []
    if trial == "converts the file":
        path.write_text('{"format": 99}')
    else:
        path.unlink()
        file, door = PrivacyFile(tmp_path), {"polygon": [[0, 0.5], [0.5, 0.5], [0.5, 1]], "privacy": True}
        file.save_if_due(file.recall(PrivacyRules.of(WatchSettings(zones={"door": door}))).tied)
        added = json.loads(path.read_text())["zones"]
        assert len(added) == 1
    backup.restore(tmp_path)
    assert json.loads(path.read_text()) == before | {"zones": before["zones"] + added}
