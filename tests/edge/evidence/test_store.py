import contextlib

from farwatch.edge.config import Config
from farwatch.edge.evidence.store import EvidenceStore
from support.delivery import picture

KINDS = ("snapshot", "crop", "clip")


def opened(folder, quota_mb=0.1, outbox_mb=100):
    config = Config(evidence={"quota_mb": quota_mb}, outbox={"quota_mb": outbox_mb})
    return contextlib.closing(EvidenceStore(folder, config))


def add(store, number, size, kind="snapshot", *, to_send=False):
    store.add(kind, picture(number, bytes(size)), to_send=to_send)
    store.flush(30)


def kept(state):
    return [int(folder.name[-32:], 16) for folder in sorted(state.glob("evidence/v1-*"))]


def test_the_oldest_events_make_way_across_restarts(tmp_path):
    (tmp_path / "evidence").mkdir()
    (tmp_path / "evidence/notes.txt").write_text("the owner's")
    for numbers in (range(9, 5, -1), range(5, 0, -1)):
        with opened(tmp_path) as store:
            for number in numbers:
                add(store, number, 25_000)
                assert sum(path.stat().st_size for path in tmp_path.rglob("*.jpg")) <= 100_000
    assert kept(tmp_path) == [3, 2, 1]
    assert (tmp_path / "evidence/notes.txt").exists()


def test_neither_a_file_larger_than_the_quota_nor_a_quota_of_0_deletes_anything(tmp_path):
    with opened(tmp_path) as store:
        add(store, 1, 10)
        add(store, 2, 200_000)
    with opened(tmp_path, quota_mb=0) as store:
        add(store, 3, 10, to_send=True)
        store.finish(store.newest_unsent(KINDS))
    assert kept(tmp_path) == [1]


def test_pictures_that_wait_outlast_the_evidences_quota_and_go_clips_first_past_the_outboxs(tmp_path):
    with opened(tmp_path, quota_mb=0.05, outbox_mb=0.1) as store:
        for number, kind in enumerate(["snapshot", "crop", "clip", "snapshot", "snapshot", "snapshot"]):
            add(store, number, 30_000, kind, to_send=True)
        assert (list(store.dropped), kept(tmp_path)) == (["clip", "crop", "snapshot"], [3, 4, 5])
    with opened(tmp_path) as store:
        assert (store.unsent_count, int(store.newest_unsent(KINDS).event, 16)) == (3, 5)


def test_what_a_power_cut_left_half_written_is_deleted(tmp_path):
    with opened(tmp_path) as store:
        add(store, 1, 10)
    (draft := next(tmp_path.rglob("*.jpg")).with_name(".crop-1.unsent.jpg.new")).write_bytes(b"half")
    with opened(tmp_path) as store:
        assert (draft.exists(), store.unsent_count) == (False, 0)


def test_a_disk_fault_is_reported_and_passes(tmp_path):
    (tmp_path / "evidence").touch()
    with opened(tmp_path) as store:
        add(store, 1, 10, "clip", to_send=True)
        assert (bool(store.fault), store.newest_unsent(KINDS).read()) == (True, bytes(10))
        (tmp_path / "evidence").unlink()
        add(store, 2, 10)
        assert (store.fault, kept(tmp_path)) == (None, [2])
    assert (list(store.dropped), kept(tmp_path)) == ([], [1, 2])


def test_a_picture_that_never_reached_the_disk_is_counted_at_a_stop(tmp_path):
    (tmp_path / "evidence").touch()
    with opened(tmp_path) as store:
        add(store, 1, 10, "clip", to_send=True)
    assert list(store.dropped) == ["clip"]


def test_room_for_events_is_taken_from_the_oldest_pictures_and_never_from_a_record(tmp_path):
    with opened(tmp_path, quota_mb=1) as store:
        for number in range(3):
            store.add_record(picture(number).event, b"{}")
            for kind in ("snapshot", "clip"):
                add(store, number, 10_000, kind)
        assert store.make_room(30_000)
        assert [len(list(folder.iterdir())) for folder in sorted(tmp_path.glob("*/*"))] == [1, 1, 3]
        assert (store.make_room(10**9), store.make_room(10**9)) == (True, False)
    assert [path.name for path in tmp_path.glob("*/*/*")] == ["event.json"] * 3
