import json
import random
import shutil

import pytest

from support.broker import eventually
from support.delivery import ends, opened, stored, waiting
from support.disks import blocks_with, small_disk, spoil
from support.messages import event

DELIVERED, MADE = 100, 600


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The file, and the payloads that wait in it."""
    folder = tmp_path_factory.mktemp("original")
    with opened(folder, quota_mb=0.5) as outbox:
        stored(outbox, *ends(MADE))
        outbox.remove(outbox.head("events", DELIVERED))
        return folder / "outbox.sqlite", [queued.message.payload for queued in outbox.head("events", MADE)]


@pytest.fixture
def path(original, tmp_path):
    return shutil.copy(original[0], tmp_path / "outbox.sqlite")


def payloads(outbox):
    waiting(outbox)  # finds the damage
    return [queued.message.payload for queued in outbox.head("events", 10**6)]


@pytest.mark.parametrize("seed", [*range(14), *(pytest.param(n, marks=pytest.mark.slow) for n in range(14, 50))])
def test_any_damage_costs_only_the_messages_that_it_touches_and_they_are_counted(original, path, seed):
    chance, data = random.Random(seed), bytearray(path.read_bytes())
    # Half of the time among the first pages, which SQLite needs to find anything.
    start, length = chance.randrange(chance.choice([60_000, 330_000])), chance.choice([1, 100, 5000, 8192])
    start = [0, 18, 60, 100][seed] if seed < 4 else start
    data[start : start + length] = chance.randbytes(length)
    path.write_bytes(data[: start + 100_000] if seed % 7 == 6 else data)
    before, after = original[0].read_bytes(), path.read_bytes()
    # With the label before it and the checksum behind.
    places = {payload: (at := before.index(payload), at + len(payload)) for payload in original[1]}
    whole = [p for p, (at, end) in places.items() if before[at - 9 : end + 6] == after[at - 9 : end + 6]]
    with opened(path.parent) as outbox:
        saved = payloads(outbox)
        assert set(whole) <= set(saved)
        assert saved == [payload for payload in original[1] if payload in saved]
        assert outbox.health.dropped["end"] == len(original[1]) - len(saved)
        assert len(saved) == len(original[1]) or "damaged" in outbox.problems[0]
        stored(outbox, event("end"))
    with opened(path.parent) as outbox:
        assert (payloads(outbox)[:-1], outbox.problems) == (saved, [])
        assert (waiting(outbox)[-1], len(set(waiting(outbox, "stream")))) == (MADE + 1, 1)


def test_without_both_copies_of_the_count_a_new_stream_begins(original, path):
    copies = blocks_with(path, b'state{"schema"')
    assert len(copies) == 2
    spoil(path, copies)
    with opened(path.parent) as outbox:
        stored(outbox, event("end"))
        assert payloads(outbox)[DELIVERED:-1] == original[1]
        *old, new = waiting(outbox, "stream")
        assert (len(set(old)), new in old, waiting(outbox)[-1]) == (1, False, 1)


def test_damage_while_it_runs_keeps_history_and_open_events(tmp_path):
    path = tmp_path / "outbox.sqlite"
    with opened(tmp_path) as outbox:
        stored(outbox, event(event="open"), event("end", id="bad"), event("end", zones=["x" * 60] * 80))
        outbox.remove(outbox.head("events", 1))
        with path.open("r+b") as file:
            file.seek(path.read_bytes().index(b'"bad"'))
            file.write(b'"sad"')
        outbox._disk._connection.execute("PRAGMA shrink_memory")
        assert (waiting(outbox), outbox.health.dropped["end"]) == ([3], 1)
        assert [message.seq for message in outbox.find(outbox.state.stream, 1, 9, 9)] == [1, 3]
        assert "1 waiting messages were saved, and 1 lost" in outbox.problems[0]
    spoil(path, [0])
    with opened(tmp_path) as outbox:
        assert json.loads(payloads(outbox)[-1]).items() >= {"event": "open", "type": "end", "seq": 4}.items()
    assert (tmp_path / "outbox.damaged").exists()


def test_damage_on_a_full_disk_leaves_the_old_file_until_there_is_room(original, tmp_path):
    with small_disk(tmp_path / "disk", 2) as disk:
        spoil(shutil.copy(original[0], disk.folder / "outbox.sqlite"), [0])
        disk.fill()
        with opened(disk.folder) as outbox:
            assert payloads(outbox) == original[1]
        with opened(disk.folder) as outbox:
            stored(outbox, event("end"))
            disk.empty()
            eventually(lambda: "wait in memory" not in str(outbox.problems))
        with opened(disk.folder) as outbox:
            assert (payloads(outbox)[:-1], outbox.problems) == (original[1], [])
