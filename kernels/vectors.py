"""Loops that take a register's worth of a row at a time.

    for x in across(width):
        coarse[x] = max(fine[2 * x], fine[2 * x + 1])

Here `x` is a *run* of `LANES` places. Indexing with it loads or stores that many `lanes` at once, on any CPU. Left to
itself, LLVM first checks that no two rows overlap, and does the end of each row value by value, which together cost
more than the work on any but the longest rows.

- A run can be moved with `+` and `-`, spread out with `2 * x`, drawn together with `x >> 1`, or cycled with `x % 8`.
  For the last two it must start at a multiple of its length, and have been moved only by constants.
- It indexes a row, whose values must lie side by side. To be stored to, a run may only have been moved.
- `across` overshoots the end of a row, so its rows must have margins: see `new_plane` and `new_row`.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

from farwatch.kernels.jit import HAS_AVX512, anywhere, inline
from farwatch.kernels.lanes import Lane, convert, only_in_kernels, shuffled

Row = TypeVar("Row", bound=NDArray[Any])

LANES = 32 if HAS_AVX512 else 16

_MARGIN = 32  # on every CPU alike
_FURTHEST_LOAD = 4 * _MARGIN
_CACHE_LINE = 64

across: Callable[[int], Iterable[int]] = only_in_kernels("across", __name__)
"""Runs that cover so many places, and up to `LANES` - 1 more."""
within: Callable[[int], Iterable[int]] = only_in_kernels("within", __name__)
"""Runs that cover exactly so many places, which must be at least `LANES`. The last overlaps the one before."""
run_at: Callable[..., int] = only_in_kernels("run_at", __name__)
"""The run from a place, which may be negative. A second argument is a constant length, in place of `LANES`."""
prefetch: Callable[[int, int, tuple[NDArray[Any], ...]], None] = only_in_kernels("prefetch", __name__)
"""`prefetch(y, x, planes)` asks memory for `plane[y][x]` of each, and goes on. Any `y` is harmless."""


def new_plane(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros, with a margin at both ends of each row. Each row starts a cache line."""
    *outer, width = shape
    stride = -(-width // _MARGIN) * _MARGIN + 2 * _MARGIN
    rows = new_row(math.prod(outer) * stride, dtype)
    return rows.reshape(*outer, stride)[..., _MARGIN : _MARGIN + width]


def with_margins(values: Row) -> Row:
    """A copy that is a `new_plane`."""
    plane: Any = new_plane(values.shape, values.dtype)
    plane[:] = values
    return plane  # type: ignore[no-any-return]


@anywhere
def new_row(width: int, dtype: DTypeLike) -> NDArray[Any]:
    """Zeros with margins, that start a cache line."""
    memory = np.zeros(2 * _CACHE_LINE + width + 2 * _FURTHEST_LOAD, dtype)
    skipped = -np.int64(memory.ctypes.data) % _CACHE_LINE // memory.itemsize
    return memory[skipped + _CACHE_LINE :][:width]


@inline
def new_rows(count: int, width: int, dtype: DTypeLike) -> NDArray[Any]:
    """Contiguous rows of zeros, each as long as the runs `across` so many places."""
    stride = -(-width // _MARGIN) * _MARGIN
    return new_row(count * stride, dtype).reshape(count, stride)


@inline
def repeat_ends(row: NDArray[Any]) -> None:
    """Fill each margin with the value beside it."""
    row[run_at(-LANES)], row[run_at(row.size)] = row[0], row[-1]


@intrinsic  # type: ignore[untyped-decorator]
def side_by_side(_: Any, row: Any) -> Any:
    """Tell LLVM that a row of a `new_plane` is contiguous, for a loop that it must vectorise by itself."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if context.enable_nrt:
            context.nrt.incref(builder, row, values[0])
        return values[0]

    return row.copy(layout="C")(row), lower


class _Run(types.Type):  # type: ignore[misc]
    """Its value is a place, and its type says how far from there each lane is."""

    def __init__(self, offsets: Iterable[int]) -> None:
        self.offsets = tuple(offsets)
        super().__init__(f"run{self.offsets}")  # Numba tells types apart by their names


class _Runs(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("runs", _Run(range(LANES)))


@register_model(_Run)
class _RunModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, run: _Run) -> None:
        super().__init__(manager, run, cgutils.intp_t)


@register_model(_Runs)
class _RunsModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, runs: _Runs) -> None:
        members = [("next", types.EphemeralPointer(types.intp)), ("stop", types.intp), ("last", types.intp)]
        super().__init__(manager, runs, members)


def _define(function: Callable[..., Any], result: Callable[..., Any], emit: Callable[..., Any], *kinds: Any) -> None:
    """`result` gives a type or None, from the types of the arguments. It sees the values of constants."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        prefer_literal = True

        def generic(self, arguments: Any, _: Any) -> Any:
            fits = len(arguments) == len(kinds) and all(map(isinstance, arguments, kinds))
            return found(*arguments) if fits and (found := result(*arguments)) else None

    infer_global(function)(Template)
    lower_builtin(function, *kinds)(emit)


def _define_loop(function: Callable[..., Any], overlaps: bool) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        runs = context.make_helper(builder, signature.return_type)
        runs.next = cgutils.alloca_once_value(builder, cgutils.intp_t(0))
        runs.stop = context.cast(builder, values[0], signature.args[0], types.intp)
        runs.last = builder.sub(runs.stop, cgutils.intp_t(LANES * overlaps))
        return runs._getvalue()

    type_callable(function)(lambda _: lambda width: _Runs())
    lower_builtin(function, types.Integer)(lower)


@lower_builtin("iternext", _Runs)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _next_run(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    runs = context.make_helper(builder, signature.args[0], values[0])
    place = builder.load(runs.next)
    builder.store(builder.add(place, place.type(LANES), flags=["nsw"]), runs.next)
    result.set_valid(builder.icmp_signed("<", place, runs.stop))
    result.yield_(builder.select(builder.icmp_signed("<", place, runs.last), place, runs.last))


def _define_moves() -> None:
    def define_move(function: Callable[[int, int], int], instruction: str) -> None:
        def moved(run: _Run, by: Any) -> _Run:
            return _Run(function(offset, getattr(by, "literal_value", 0)) for offset in run.offsets)

        def move(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            by = context.cast(builder, values[1], signature.args[1], types.intp)
            return (
                values[0] if isinstance(signature.args[1], constant) else getattr(builder, instruction)(values[0], by)
            )

        _define(function, moved, move, _Run, types.Integer)

    def spread(factor: Any, run: _Run) -> _Run:
        return _Run(factor.literal_value * offset for offset in run.offsets)

    def drawn(run: _Run, bits: Any) -> _Run:
        return _Run(offset >> bits.literal_value for offset in run.offsets)

    def cycled(run: _Run, length: Any) -> _Run:
        return _Run(offset % length.literal_value for offset in run.offsets)

    def place(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, values[0], signature.args[0], types.intp)

    constant = types.IntegerLiteral
    define_move(operator.add, "add")
    define_move(operator.sub, "sub")
    _define(operator.mul, spread, lambda _, builder, __, values: builder.mul(*values), constant, _Run)
    _define(operator.rshift, drawn, lambda _, builder, __, values: builder.ashr(*values), _Run, constant)
    _define(operator.mod, cycled, lambda _, builder, __, values: builder.urem(*values), _Run, constant)
    _define(run_at, lambda _: _Run(range(LANES)), place, types.Integer)
    _define(run_at, lambda _, length: _Run(range(length.literal_value)), place, types.Integer, constant)


def _address(context: Any, builder: Any, signature: Any, values: Any, offset: int, count: int) -> Any:
    """Of `count` values, from `offset` past the run's place."""
    row = context.make_array(signature.args[0])(context, builder, values[0])
    first = builder.gep(row.data, [builder.add(values[1], cgutils.intp_t(offset))])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(signature.args[0].dtype), count).as_pointer())


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Whole registers, from a multiple of the run's step, so that the even and the odd places share one load."""
    offsets = signature.args[1].offsets
    step = max(offsets[1] - offsets[0], 1)
    first = offsets[0] - offsets[0] % step
    address = _address(context, builder, signature, values, first, 1 << (offsets[-1] - first).bit_length())
    loaded = builder.load(address, align=1)
    if step == 1 or HAS_AVX512 or not isinstance(signature.args[0].dtype, types.Integer):
        return shuffled(builder, loaded, [offset - first for offset in offsets])
    # As parts of wider numbers. Given a shuffle, LLVM shortens the load, and NEON then moves the lanes one by one.
    one = loaded.type.element
    wide = builder.bitcast(loaded, ir.VectorType(ir.IntType(step * one.width), len(offsets)))
    lowered = builder.lshr(wide, wide.type(one.width * (offsets[0] - first)))
    return builder.trunc(lowered, ir.VectorType(one, len(offsets)))


def _prefetch(context: Any, builder: Any, signature: Any, values: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    manner = [*map(cgutils.int32_t, (0, 2, 1))]  # to read, into the second cache, as data
    for plane, value in zip(signature.args[2], cgutils.unpack_tuple(builder, values[2]), strict=True):
        array, size = context.make_array(plane)(context, builder, value), plane.dtype.bitwidth // 8
        row_bytes = builder.mul(values[0], builder.extract_value(array.strides, 0))
        first = builder.bitcast(builder.gep(array.data, [values[1]]), cgutils.voidptr_t)
        for offset in range(0, (signature.args[1].offsets[-1] + 1) * size, _CACHE_LINE):
            address = builder.gep(first, [builder.add(row_bytes, cgutils.intp_t(offset))])
            builder.call(instruction, [address, *manner])


def _store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    row, run, kind = signature.args
    lanes = convert(context, builder, kind, _loaded(row, run), values[2])
    builder.store(lanes, _address(context, builder, signature, values, run.offsets[0], len(run.offsets)), align=1)


def _loaded(row: Any, run: _Run) -> Lane | None:
    return Lane(row.dtype, len(run.offsets)) if row.ndim == 1 else None


def _stored(row: Any, run: _Run, _: Any) -> Any:
    return types.none if row.ndim == 1 and run.offsets[-1] - run.offsets[0] + 1 == len(run.offsets) else None


_define(prefetch, lambda *_: types.none, _prefetch, types.Integer, _Run, types.BaseTuple)
_define_loop(across, overlaps=False)
_define_loop(within, overlaps=True)
_define_moves()
_define(operator.getitem, _loaded, _load, types.Array, _Run)
for _kind in (Lane, types.Number):
    _define(operator.setitem, _stored, _store, types.Array, _Run, _kind)
