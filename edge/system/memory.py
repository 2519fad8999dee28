"""Keep a long-running process from holding memory that it no longer uses."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator

from numba.core.event import install_recorder

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8  # mallopt(3)
_LARGE_BYTES = 4 << 20
_RESTARTED = "FARWATCH_RESTARTED"


def return_large_blocks() -> None:
    """Left alone, glibc learns to put frames on the heap, where small blocks pin hundreds of megabytes of holes."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
        mallopt(_M_ARENA_MAX, 2)


def return_free_blocks() -> None:
    """Left alone, glibc keeps all free blocks below the highest that is in use, so the heap stays at its peak."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


@contextlib.contextmanager
def restarting_if_compiled() -> Iterator[None]:
    """Numba keeps over 100 MB from compiling. So run this program again, once, to load the kernels from its cache."""
    with install_recorder("numba:run_pass") as passes:
        yield
    if passes.buffer and os.environ.pop(_RESTARTED, None) is None:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_RESTARTED: "1"})
