"""Integers that keep their width inside a kernel, as in a vector register.

Numba widens every integer expression to 64 bits, and LLVM seldom narrows it again, so a loop over bytes ends up
with two to eight lanes. `i32(x)` and its kin make a *lane* value, which follows four rules:

- Arithmetic, comparisons, `min`, `max` and `abs` stay in the lane's type, and wrap on overflow. The bound in the
  comment beside the arithmetic is what makes it safe.
- An ordinary integer beside a lane is converted to the lane's type. Two lanes of different types do not compile.
- `>>` rounds down. `//` is for unsigned lanes. A shift must be by less than the width.
- A lane can be stored in any integer array. `int(lane)` makes it an ordinary integer, to use as an index.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from farwatch.kernels.jit import inline


class Lane(types.Type):  # type: ignore[misc]
    def __init__(self, integer: Any) -> None:
        self.integer = integer
        super().__init__(f"lane[{integer}]")


@register_model(Lane)
class _LaneModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lane: Lane) -> None:
        super().__init__(manager, lane, ir.IntType(lane.integer.bitwidth))


def _convert(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return context.cast(builder, value, getattr(source, "integer", source), getattr(target, "integer", target))


lower_cast(Lane, types.Integer)(_convert)


def _only_in_kernels(name: str) -> Callable[[int], int]:
    """A name for Numba to resolve. To a type checker, lanes are plain integers."""

    def placeholder(value: int) -> int:
        raise TypeError(f"{name}() works only inside a kernel")

    placeholder.__name__ = placeholder.__qualname__ = name  # Numba's cache pickles it by name
    return placeholder


i16, u16, i32, u32, i64 = map(_only_in_kernels, ("i16", "u16", "i32", "u32", "i64"))
leading_zeros = _only_in_kernels("leading_zeros")
"""Count the zero bits above the top one of a lane, which must not be 0."""


@inline
def past(x: int, offset: int) -> np.uint64:
    """`x + offset` as an index that is known not to be negative. Numba's check for that can block vectorising."""
    return np.uint64(x + offset)


def _define_conversion(function: Callable[..., int], integer: Any) -> None:
    accepted = Lane, types.Integer, types.Boolean
    type_callable(function)(lambda _: lambda value: Lane(integer) if isinstance(value, accepted) else None)
    lower_builtin(function, types.Any)(
        lambda context, builder, signature, values: _convert(context, builder, signature.args[0], integer, values[0])
    )


def _define_unary(function: Callable[..., Any], emit: Callable[..., Any], plain_result: bool = False) -> None:
    def result(value: Any) -> Any:
        return (value.integer if plain_result else value) if isinstance(value, Lane) else None

    type_callable(function)(lambda _: result)
    lower_builtin(function, Lane)(lambda context, builder, signature, values: emit(builder, *values))


def _shared_lane(*operands: Any) -> Lane | None:
    lanes = {operand for operand in operands if not isinstance(operand, types.Integer)}
    return lane if len(lanes) == 1 and isinstance(lane := lanes.pop(), Lane) else None


def _define_binary(function: Callable[..., Any], emit: Callable[..., Any], result: Any = None) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lane: Any = _shared_lane(*signature.args)
        operands = (_convert(context, builder, kind, lane, v) for kind, v in zip(signature.args, values, strict=True))
        return emit(builder, lane.integer.signed, *operands)

    type_callable(function)(lambda _: lambda left, right: (lane := _shared_lane(left, right)) and (result or lane))
    for operands in ((Lane, Lane), (Lane, types.Integer), (types.Integer, Lane)):
        lower_builtin(function, *operands)(lower)


def _instruction(signed_name: str, unsigned_name: str | None = None) -> Callable[..., Any]:
    return lambda builder, signed, a, b: getattr(builder, signed_name if signed else unsigned_name or signed_name)(a, b)


def _divide(builder: Any, signed: bool, a: Any, b: Any) -> Any:
    if signed:
        raise TypeError("// needs an unsigned lane: a signed division would round towards zero")
    return builder.udiv(a, b)


def _compare(symbol: str) -> Callable[..., Any]:
    return lambda builder, signed, a, b: (builder.icmp_signed if signed else builder.icmp_unsigned)(symbol, a, b)


def _choose(symbol: str) -> Callable[..., Any]:
    return lambda builder, signed, a, b: builder.select(_compare(symbol)(builder, signed, a, b), a, b)


def _count_leading_zeros(builder: Any, value: Any) -> Any:
    """AVX2 needs twenty instructions for this, but has one that normalises: the conversion to a float."""
    if value.type.width != 32 or not builder.module.triple.startswith("x86"):
        return builder.ctlz(value, ir.IntType(1)(1))
    constant = value.type
    unroundable = builder.and_(value, builder.not_(builder.lshr(value, constant(1))))  # no carry reaches the top bit
    sign_and_exponent = builder.lshr(
        builder.bitcast(builder.sitofp(unroundable, ir.FloatType()), constant), constant(23)
    )
    return _choose(">")(builder, True, builder.sub(constant(127 + 31), sign_and_exponent), constant(0))


def _define_all() -> None:
    conversions = {i16: types.int16, u16: types.uint16, i32: types.int32, u32: types.uint32, i64: types.int64}
    for conversion, integer in conversions.items():
        _define_conversion(conversion, integer)

    arithmetic = {name: _instruction(name) for name in ("add", "sub", "mul", "and_", "or_")}
    arithmetic |= {"lshift": _instruction("shl"), "rshift": _instruction("ashr", "lshr"), "floordiv": _divide}
    for name, emit in arithmetic.items():
        _define_binary(getattr(operator, name), emit)
        _define_binary(getattr(operator, f"i{name.rstrip('_')}"), emit)
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
        _define_binary(getattr(operator, name), _compare(symbol), types.boolean)
    _define_binary(min, _choose("<"))
    _define_binary(max, _choose(">"))

    _define_unary(int, lambda builder, a: a, plain_result=True)
    _define_unary(operator.neg, lambda builder, a: builder.neg(a))
    _define_unary(abs, lambda builder, a: _choose(">")(builder, True, a, builder.neg(a)))
    _define_unary(leading_zeros, _count_leading_zeros)

    def store(array: Any, index: Any, value: Any) -> Any:
        return types.none if isinstance(array, types.Array) and isinstance(value, Lane) else None

    type_callable(operator.setitem)(lambda _: store)  # Numba's own store does the rest, through `_convert`


_define_all()
