"""How kernels are compiled and cached."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _cache_folder() -> str:
    """Name the cache after all the sources. Numba itself misses a change to a helper that lives in another file."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = os.environ.get("NUMBA_CACHE_DIR") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "farwatch")
    return str(Path(root, f"kernels-{hashlib.sha256(sources).hexdigest()[:16]}").expanduser())


_CACHE_FOLDER = _cache_folder()


def kernel(function: Function, **options: bool) -> Function:
    """Compile a function that Python calls. It releases the GIL, so threads can share a frame."""
    # Numba reads the setting while it decorates, and other users of Numba in this process keep their own.
    others, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
    try:
        return cast("Function", numba.njit(function, nogil=True, cache=True, error_model="numpy", **options))
    finally:
        numba.config.CACHE_DIR = others


def kernel_without_allocation(function: Function) -> Function:
    """A kernel that makes no array needs no reference counts. With many views, those are most of its compile time."""
    return kernel(function, _nrt=False)


def inline(function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast("Function", numba.njit(function, forceinline=True, **options))
