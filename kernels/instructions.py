"""Vector instructions that LLVM does not find by itself. Each gives the same bits on any CPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from farwatch.kernels.jit import FEATURES, HAS_AVX512, HAS_SDOT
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


@intrinsic  # type: ignore[untyped-decorator]
def plus_dots(_: Any, totals: Any, values: Any, weights: Any) -> Any:
    """Add to each int32 the four products of its bytes of `values`, from 0 to 127, and of `weights`, within ±127."""
    width = 16 if HAS_AVX512 else 8 if "+avx2" in FEATURES else 4

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        parts = [
            _plus_dots(builder, *(shuffled(builder, each, range(first, first + width)) for each in operands))
            for first in range(0, totals.count, width)
        ]
        while len(parts) > 1:
            both = ir.VectorType(cgutils.int32_t, 2 * parts[0].type.count)([*range(2 * parts[0].type.count)])
            parts = [builder.shuffle_vector(*parts[first : first + 2], both) for first in range(0, len(parts), 2)]
        return parts[0]

    return totals(totals, values, weights), emit


def _plus_dots(builder: Any, totals: Any, values: Any, weights: Any) -> Any:
    """For one register."""
    count = totals.type.count
    bytes_, shorts = ir.VectorType(ir.IntType(8), 4 * count), ir.VectorType(ir.IntType(16), 2 * count)

    def call(name: str, result: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(result, [each.type for each in operands])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), operands)

    def add_pairs(vector: Any) -> Any:
        return builder.add(*(shuffled(builder, vector, range(k, vector.type.count, 2)) for k in (0, 1)))

    if HAS_AVX512 and "+avx512vnni" in FEATURES:
        return call("x86.avx512.vpdpbusd.512", totals.type, totals, values, weights)
    values, weights = builder.bitcast(values, bytes_), builder.bitcast(weights, bytes_)
    if HAS_SDOT:
        return call("aarch64.neon.sdot.v4i32.v16i8", totals.type, totals, values, weights)
    if count > 4:
        first, second = ("512.pmaddubs.w.512", "512.pmaddw.d.512") if HAS_AVX512 else ("2.pmadd.ub.sw", "2.pmadd.wd")
        pairs = call(f"x86.avx{first}", shorts, values, weights)
        return builder.add(totals, call(f"x86.avx{second}", totals.type, pairs, shorts([1] * shorts.count)))
    products = builder.mul(
        *(builder.sext(each, ir.VectorType(shorts.element, 4 * count)) for each in (values, weights))
    )
    return builder.add(totals, add_pairs(builder.sext(add_pairs(products), ir.VectorType(cgutils.int32_t, 2 * count))))
