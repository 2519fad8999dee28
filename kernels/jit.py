"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from farwatch.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: bool) -> Function:
    """Compile a function that Python calls. It releases the GIL, so threads can share a frame."""
    compiled = numba.njit(function, nogil=True, no_cfunc_wrapper=True, error_model="numpy", **options)
    compiled._cache = KernelCache(function)  # as `cache=True` would, with Numba's own
    return cast("Function", compiled)


def kernel_without_allocation(function: Function) -> Function:
    """A kernel that makes no array needs no reference counts. With many views, those are most of its compile time."""
    return kernel(function, _nrt=False)


def inline(function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast("Function", numba.njit(function, forceinline=True, **options))
