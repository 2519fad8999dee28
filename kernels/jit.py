"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import get_host_cpu_name
from numba.core.codegen import get_host_cpu_features
from numba.extending import register_jitable

from farwatch.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# LLVM knows this of a CPU by its name, and leaves it out of the features that it reads from Linux.
_CPUS_WITH_SDOT = "cortex-a55", "cortex-a76", "cortex-a77", "cortex-a78", "neoverse-", "apple-"
FEATURES = (get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES).split(",")
"""Of the CPU that kernels are compiled for. They change their speed, and none of their results."""
HAS_AVX512 = "+avx512bw" in FEATURES
HAS_SDOT = (numba.config.CPU_NAME or get_host_cpu_name()).startswith(_CPUS_WITH_SDOT)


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


def anywhere(function: Function) -> Function:
    """A helper that kernels compile, and that Python runs as it stands."""
    return cast("Function", register_jitable(function))
