"""Integers that keep their width inside a kernel, as in a vector register.

Numba widens every integer expression to 64 bits, and LLVM seldom narrows it again, so a loop over bytes ends up
with two to eight lanes. `i32(x)` and its kin make a *lane* value, which follows four rules:

- Arithmetic, comparisons, `min`, `max` and `abs` stay in the lane's type, and wrap on overflow. The bound in the
  comment beside the arithmetic is what makes it safe.
- An ordinary integer beside a lane is converted to the lane's type. Two lanes of different types do not compile.
- `>>` rounds down. `//` is for unsigned lanes. A shift must be by less than the width.
- A lane can be stored in any integer array. `int(lane)` makes it an ordinary integer, to use as an index.

`vectors` loads many lanes at once. The same rules, and so the same helper functions, serve those. A run of `f32` has
`+`, `-`, `*`, `/`, `min` and `max`, each rounded by itself, and `i32` cuts off its fraction.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from farwatch.kernels.jit import HAS_AVX512, inline


class Lane(types.Type):  # type: ignore[misc]
    """One number, or `count` of them side by side."""

    def __init__(self, number: Any, count: int = 1) -> None:
        self.number, self.count = number, count
        super().__init__(f"lane[{number} x {count}]")

    def unify(self, context: Any, other: Any) -> "Lane | None":
        """A total may start as one lane, and become many."""
        return _shared_lane(self, other) if isinstance(other, Lane) else None


@register_model(Lane)
class _LaneModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lane: Lane) -> None:
        one = manager.lookup(lane.number).get_value_type()
        super().__init__(manager, lane, one if lane.count == 1 else ir.VectorType(one, lane.count))


def shuffled(builder: Any, vector: Any, places: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(places))([*places]))


def convert(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    """Emit a change of type. A single value fills every lane."""
    old, new = getattr(source, "number", source), getattr(target, "number", target)
    if getattr(source, "count", 1) == 1:
        value = context.cast(builder, value, old, new)
        if getattr(target, "count", 1) == 1:
            return value
        alone = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, ir.IntType(32)(0))
        return shuffled(builder, alone, [0] * target.count)
    if isinstance(old, types.Float) != isinstance(new, types.Float):
        change = builder.fptosi if isinstance(old, types.Float) else builder.sitofp
        return change(value, context.get_value_type(target))
    if old.bitwidth == new.bitwidth:
        return value
    resize = builder.trunc if old.bitwidth > new.bitwidth else builder.sext if old.signed else builder.zext
    return resize(value, context.get_value_type(target))


lower_cast(Lane, types.Integer)(convert)
lower_cast(Lane, Lane)(convert)


def only_in_kernels(name: str, module: str = __name__) -> Callable[..., Any]:
    """A name for Numba to resolve."""

    def placeholder(*_: object) -> None:
        raise TypeError(f"{name}() works only inside a kernel")

    placeholder.__name__ = placeholder.__qualname__ = name  # Numba's cache pickles it by name
    placeholder.__module__ = module
    return placeholder


_OF_A_LANE: list[Callable[[int], int]] = [*map(only_in_kernels, ("i16", "u16", "i32", "u32", "i64", "leading_zeros"))]
i16, u16, i32, u32, i64, leading_zeros = _OF_A_LANE
"""To a type checker, lanes are plain integers. The last counts the zeros above the top bit, of a lane that is not 0."""
f32: Callable[[int], Any] = only_in_kernels("f32")
"""Of a signed lane."""


@inline
def past(x: int, offset: int) -> np.uint64:
    """`x + offset` as an index that is known not to be negative. Numba's check for that can block vectorising."""
    return np.uint64(x + offset)


def _define_conversion(function: Callable[..., int], number: Any) -> None:
    def result(value: Any) -> Lane | None:
        is_known = isinstance(value, Lane | types.Integer | types.Boolean)
        return Lane(number, getattr(value, "count", 1)) if is_known else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return convert(context, builder, signature.args[0], signature.return_type, values[0])

    type_callable(function)(lambda _: result)
    lower_builtin(function, types.Any)(lower)


def _define_unary(function: Callable[..., Any], emit: Callable[..., Any], plain_result: bool = False) -> None:
    def result(value: Any) -> Any:
        return (value.number if plain_result else value) if isinstance(value, Lane) else None

    type_callable(function)(lambda _: result)
    lower_builtin(function, Lane)(lambda context, builder, signature, values: emit(builder, *values))


def _shared_lane(*operands: Any) -> Lane | None:
    lanes = [operand for operand in operands if not isinstance(operand, types.Integer | types.Float)]
    if not all(isinstance(lane, Lane) for lane in lanes) or len({lane.number for lane in lanes}) != 1:
        return None
    widest: Lane = max(lanes, key=lambda lane: lane.count)
    drops_fraction = isinstance(widest.number, types.Integer) and any(
        isinstance(each, types.Float) for each in operands
    )
    return None if drops_fraction else widest


def _define_binary(function: Callable[..., Any], emit: Callable[..., Any], result: Any = None) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lane: Any = _shared_lane(*signature.args)
        operands = (convert(context, builder, kind, lane, v) for kind, v in zip(signature.args, values, strict=True))
        return emit(builder, getattr(lane.number, "signed", None), *operands)

    type_callable(function)(lambda _: lambda left, right: (lane := _shared_lane(left, right)) and (result or lane))
    for operands in ((Lane, Lane), (Lane, types.Number), (types.Number, Lane)):
        lower_builtin(function, *operands)(lower)


def _instruction(signed_name: str, unsigned_name: str | None = None) -> Callable[..., Any]:
    """`signed` is None for floats."""
    names = {True: signed_name, False: unsigned_name or signed_name, None: f"f{signed_name}"}
    return lambda builder, signed, a, b: getattr(builder, names[signed])(a, b)


def _divide(builder: Any, signed: bool, a: Any, b: Any) -> Any:
    if signed:
        raise TypeError("// needs an unsigned lane: a signed division would round towards zero")
    return builder.udiv(a, b)


def _compare(symbol: str) -> Callable[..., Any]:
    names = {True: "icmp_signed", False: "icmp_unsigned", None: "fcmp_ordered"}
    return lambda builder, signed, a, b: getattr(builder, names[signed])(symbol, a, b)


def _choose(symbol: str) -> Callable[..., Any]:
    return lambda builder, signed, a, b: builder.select(_compare(symbol)(builder, signed, a, b), a, b)


def _negate(builder: Any, value: Any) -> Any:
    return builder.sub(value.type(None), value)


def _count_leading_zeros(builder: Any, value: Any) -> Any:
    """AVX2 needs twenty instructions for this, but has one that normalises: the conversion to a float."""
    count, one = getattr(value.type, "count", 0), getattr(value.type, "element", value.type)
    if one.width != 32 or not builder.module.triple.startswith("x86") or HAS_AVX512:
        signature = ir.FunctionType(value.type, [value.type, cgutils.bool_t])
        name = f"llvm.ctlz.{f'v{count}' if count else ''}{one}"
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [value, cgutils.true_bit])
    constant, floats = value.type, ir.VectorType(ir.FloatType(), count) if count else ir.FloatType()
    unroundable = builder.and_(value, builder.not_(builder.lshr(value, constant(1))))  # no carry reaches the top bit
    sign_and_exponent = builder.lshr(builder.bitcast(builder.sitofp(unroundable, floats), constant), constant(23))
    return _choose(">")(builder, True, builder.sub(constant(127 + 31), sign_and_exponent), constant(0))


def _define_all() -> None:
    conversions = {i16: types.int16, u16: types.uint16, i32: types.int32, u32: types.uint32, i64: types.int64}
    for conversion, number in (conversions | {f32: types.float32}).items():
        _define_conversion(conversion, number)

    arithmetic = {name: _instruction(name) for name in ("add", "sub", "mul", "and_", "or_")}
    arithmetic |= {"lshift": _instruction("shl"), "rshift": _instruction("ashr", "lshr"), "floordiv": _divide}
    arithmetic["truediv"] = _instruction("div")  # of floats alone
    for name, emit in arithmetic.items():
        _define_binary(getattr(operator, name), emit)
        _define_binary(getattr(operator, f"i{name.rstrip('_')}"), emit)
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
        _define_binary(getattr(operator, name), _compare(symbol), types.boolean)
    _define_binary(min, _choose("<"))
    _define_binary(max, _choose(">"))

    _define_unary(int, lambda builder, a: a, plain_result=True)
    _define_unary(operator.neg, _negate)
    _define_unary(abs, lambda builder, a: _choose(">")(builder, True, a, _negate(builder, a)))
    _define_unary(leading_zeros, _count_leading_zeros)

    def store(array: Any, index: Any, value: Any) -> Any:
        return types.none if isinstance(array, types.Array) and isinstance(value, Lane) and value.count == 1 else None

    type_callable(operator.setitem)(lambda _: store)  # Numba's own store does the rest, through `convert`


_define_all()
