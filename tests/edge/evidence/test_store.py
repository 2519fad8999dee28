from farwatch.edge.evidence.store import EvidenceStore


def event_id(number):
    return f"{number:032x}"


def kept(root):
    return [int(folder.name[-32:], 16) for folder in sorted(root.glob("v1-*"))]


def test_the_oldest_events_make_way_across_restarts(tmp_path):
    (tmp_path / "notes.txt").write_text("the owner's")
    for numbers in (range(9, 5, -1), range(5, 0, -1)):
        store = EvidenceStore(tmp_path)
        for number in numbers:
            store.keep(event_id(number), "snapshot.jpg", bytes(25_000), quota_mb=0.1)
            assert sum(path.stat().st_size for path in tmp_path.rglob("*.jpg")) <= 100_000
    assert kept(tmp_path) == [3, 2, 1]
    assert (tmp_path / "notes.txt").exists()


def test_a_file_larger_than_the_quota_deletes_nothing(tmp_path):
    store = EvidenceStore(tmp_path)
    store.keep(event_id(1), "snapshot.jpg", b"small", quota_mb=0.1)
    store.keep(event_id(2), "snapshot.jpg", bytes(200_000), quota_mb=0.1)
    assert kept(tmp_path) == [1]


def test_a_disk_fault_is_reported_and_passes(tmp_path):
    (tmp_path / "evidence").touch()
    store = EvidenceStore(tmp_path / "evidence")
    store.keep(event_id(1), "snapshot.jpg", b"lost", quota_mb=0.1)
    assert store.fault
    (tmp_path / "evidence").unlink()
    store.keep(event_id(2), "snapshot.jpg", b"kept", quota_mb=0.1)
    assert (store.fault, kept(tmp_path / "evidence")) == (None, [2])


def test_room_for_events_is_taken_from_the_oldest_pictures_and_never_from_a_record(tmp_path):
    store = EvidenceStore(tmp_path)
    for number in range(3):
        for name in ("snapshot-1.jpg", "clip-1.mp4", "event.json"):
            store.keep(event_id(number), name, bytes(10_000), quota_mb=1)
    assert store.make_room(30_000)
    assert [len(list(folder.iterdir())) for folder in sorted(tmp_path.iterdir())] == [1, 1, 3]
    assert (store.make_room(10**9), store.make_room(10**9)) == (True, False)
    assert [path.name for path in tmp_path.glob("*/*")] == ["event.json"] * 3
