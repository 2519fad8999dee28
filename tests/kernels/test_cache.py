import errno
import os

import pytest
from numba.core import caching

from farwatch.kernels import cache
from farwatch.kernels.jit import kernel


def double(x):
    return 2 * x


def was_cached():
    compiled = kernel(double)
    assert compiled(21) == 42
    return bool(compiled.stats.cache_hits)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FOLDER", tmp_path / "kernels-new")
    return cache.FOLDER


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
def test_a_cache_that_a_power_cut_emptied_is_filled_again(folder, files):
    assert (was_cached(), was_cached()) == (False, True)
    for path in folder.glob(files):
        path.write_bytes(b"")
    assert (was_cached(), was_cached()) == (False, True)


def test_a_failed_write_never_gives_a_kernel_the_code_of_another(folder, monkeypatch):
    def times(factor):
        return kernel(lambda x: factor * x)

    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert times(5)(1) == 5
    next(folder.glob("*.nbi")).write_bytes(b"")
    with monkeypatch.context() as patch:
        patch.setattr(caching.IndexDataCacheFile, "_save_data", full_disk)
        assert times(9)(1) == 9
    assert (times(9)(1), times(5)(1)) == (9, 5)
    again = times(9)
    assert (again(1), len(again.stats.cache_hits)) == (9, 1)


def test_a_cache_that_cannot_be_written_stops_nothing(folder):
    folder.touch()
    assert (was_cached(), was_cached()) == (False, False)


def test_only_this_folder_and_the_one_used_before_it_are_kept(folder):
    for used, name in enumerate(["kernels-new", "other", "kernels-c", "kernels-a", "kernels-b"]):
        folder.with_name(name).mkdir()
        os.utime(folder.with_name(name), (used, used))
    cache.drop_old_folders()
    kept = sorted(folder.parent.iterdir(), key=os.path.getmtime)
    assert [path.name for path in kept] == ["other", "kernels-b", "kernels-new"]
