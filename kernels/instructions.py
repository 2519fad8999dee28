"""Vector instructions that LLVM does not find by itself. Each gives the same bits on any CPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from farwatch.kernels.lanes import Lane, convert, shuffled


@intrinsic  # type: ignore[untyped-decorator]
def high_product(_: Any, first: Any, second: Any) -> Any:
    """The upper half of the product of two uint16. Spelt out, a chain of these would be widened to 32 bits."""
    result = Lane(types.uint16, max(first.count, second.count))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [convert(context, builder, kind, result, v) for kind, v in zip(signature.args, values, strict=True)]
        operands.append(cgutils.int32_t(16))
        kind = ir.FunctionType(operands[0].type, [each.type for each in operands])
        name = f"llvm.umul.fix.v{result.count}i16"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

    return result(first, second), emit


@intrinsic  # type: ignore[untyped-decorator]
def normalised(_: Any, value: Any) -> Any:
    """A positive int32 as 2**n (1 + f), packed into one: 127 + n, and below that 23 bits of f, rounded to even.

    That is the conversion to a float, which does in one instruction what takes five with `leading_zeros`.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.sitofp(values[0], ir.VectorType(ir.FloatType(), value.count)), values[0].type)

    return value(value), emit


@intrinsic  # type: ignore[untyped-decorator]
def weigh_two(_: Any, first: Any, second: Any, weights: Any) -> Any:
    """Two vectors of int16, each times its own of a run of two int16, added in int32.

    x86 does that in one instruction if the two vectors are interleaved. NEON does better without.
    """
    count = first.count
    result = Lane(types.int32, count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def wide(vector: Any) -> Any:
            return builder.sext(vector, ir.VectorType(cgutils.int32_t, vector.type.count))

        if not builder.module.triple.startswith("x86"):
            products = (builder.mul(wide(values[k]), wide(shuffled(builder, values[2], [k] * count))) for k in (0, 1))
            return builder.add(*products)
        in_turn = [lane + count * k for lane in range(count) for k in (0, 1)]
        both = builder.shuffle_vector(*values[:2], ir.VectorType(cgutils.int32_t, 2 * count)(in_turn))
        products = builder.mul(wide(both), wide(shuffled(builder, values[2], [0, 1] * count)))
        return builder.add(*(shuffled(builder, products, range(k, 2 * count, 2)) for k in (0, 1)))

    return result(first, second, weights), emit
