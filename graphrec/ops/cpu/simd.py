"""A vector of floats for Numba, for the loops that must keep their values in registers.

LLVM maps it onto whatever the processor has. Positions count from the start of an array's memory,
whatever its shape, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

from graphrec.ops.cpu.compiler import inlined, intrinsic

#: The instruction sets that Numba compiles for, such as ``"+avx2"``.
FEATURES = frozenset(cpu_target.target_context.codegen().magic_tuple()[2].split(","))

#: Floats in a vector: two registers of AVX-512 or AVX2, four of NEON.
LANES = 32 if "+avx512f" in FEATURES else 16

#: Lower powers of e are lost in any sum, and would make products denormal, and so slow.
LEAST_EXPONENT = -40.0

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_SHORTS = ir.VectorType(ir.IntType(16), LANES)
_BYTES = ir.VectorType(ir.IntType(8), LANES)


class Vector(types.Type):
    """The Numba type of ``LANES`` floats."""

    def __init__(self) -> None:
        super().__init__("Vector")


vector = Vector()
register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """A pointer to a ``kind`` at the array and position that are the first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer())


def _on_vectors(result: Any, count: int, emit: Callable[..., Any]) -> Any:
    """The signature and code of an intrinsic on ``count`` vectors."""
    return result(*[vector] * count), lambda context, builder, _, values: emit(builder, *values)


def _define(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda a, b: vector if a == b == vector else None)
    lower_builtin(symbol, Vector, Vector)(
        lambda context, builder, _, values: getattr(builder, instruction)(*values)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """``value`` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INTS(None))

    return vector(types.float32), emit


@intrinsic
def item(_: Any, array: Any, position: Any) -> Any:
    """One float, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, ir.FloatType()))

    return types.float32(array, types.intp), emit


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """The next ``LANES`` numbers. An ``int16`` array stands for bfloat16, which NumPy lacks."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if array.dtype == types.float32:
            return builder.load(_address(context, builder, signature, arguments, _FLOATS), align=4)
        if array.dtype == types.int8:
            codes = builder.load(_address(context, builder, signature, arguments, _BYTES), align=1)
            return builder.sitofp(codes, _FLOATS)
        halves = builder.load(_address(context, builder, signature, arguments, _SHORTS), align=2)
        return builder.bitcast(builder.shl(builder.zext(halves, _INTS), _INTS(16)), _FLOATS)

    return vector(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, position: Any, value: Any) -> Any:
    """The reverse of :func:`load`, rounding to the nearest bfloat16."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        stored = arguments[2]
        if array.dtype != types.float32:
            rounded = builder.add(builder.bitcast(stored, _INTS), _INTS(0x8000))
            stored = builder.trunc(builder.lshr(rounded, _INTS(16)), _SHORTS)
        builder.store(stored, _address(context, builder, signature, arguments, stored.type), 2)

    return types.void(array, types.intp, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start to fetch a cache line. Any position is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        read, keep, data = map(ir.IntType(32), (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, keep, data)

    return types.void(array, types.intp), emit


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``."""
    name = f"llvm.fmuladd.v{LANES}f32"
    return _on_vectors(vector, 3, lambda builder, *abc: _call(builder, name, _FLOATS, *abc))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The greater in each lane; ``b`` where either is NaN."""
    return _on_vectors(
        vector, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
    )


@intrinsic
def reaches(_: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which ``a`` is at least ``b``, or either is NaN."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered(">=", a, b), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return _on_vectors(types.int64, 2, emit)


@intrinsic
def first_lane(_: Any, bits: Any) -> Any:
    """The lowest lane whose bit is set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@intrinsic
def lane(_: Any, a: Any, index: Any) -> Any:
    """The float in one lane."""
    return types.float32(vector, types.intp), lambda _, builder, __, ab: builder.extract_element(
        *ab
    )


@intrinsic
def _rounded(_: Any, a: Any) -> Any:
    name = f"llvm.rint.v{LANES}f32"
    return _on_vectors(vector, 1, lambda builder, a: _call(builder, name, _FLOATS, a))


@intrinsic
def _two_to_the(_: Any, exponent: Any) -> Any:
    """``2 ** exponent`` for whole exponents from -126 to 127."""

    def emit(builder: Any, exponent: Any) -> Any:
        # Adding 2 ** 23 leaves the biased exponent in the lowest bits.
        bits = builder.bitcast(builder.fadd(exponent, _FLOATS(2.0**23 + 127)), _INTS)
        return builder.bitcast(builder.shl(bits, _INTS(23)), _FLOATS)

    return _on_vectors(vector, 1, emit)


@inlined
def exp(x: Any) -> Any:
    """``e ** x`` for ``x <= 0``, to a few parts in a million. See ``LEAST_EXPONENT``."""
    x = maximum(splat(LEAST_EXPONENT), x) * splat(1.4426950408889634)
    whole = _rounded(x)
    rest = x - whole
    # The Taylor series of 2 ** rest.
    power = fma(splat(0.0013333558), rest, splat(0.0096181291))
    power = fma(power, rest, splat(0.0555041087))
    power = fma(power, rest, splat(0.2402265070))
    power = fma(power, rest, splat(0.6931471806))
    return fma(power, rest, splat(1.0)) * _two_to_the(whole)


@inlined
def dot(a: Any, b: Any) -> Any:
    """Of two rows of floats. LLVM vectorises this by itself."""
    total = np.float32(0)
    for d in range(len(a)):
        total += a[d] * b[d]
    return total


#: The rows of a tile: with ``LANES`` columns, as many sums as the registers hold.
ROWS = 6


@inlined
def tile(
    a: Any, a_at: int, a_row: int, a_step: int, b: Any, b_at: int, b_step: int, depth: int
) -> Any:
    """``ROWS`` vectors of a matrix product, from operands of any strides.

    Vector ``r`` is the sum over ``k < depth`` of the float of ``a`` at
    ``a_at + r * a_row + k * a_step`` times the vector of ``b`` at ``b_at + k * b_step``.
    """
    c0 = c1 = c2 = c3 = c4 = c5 = splat(0.0)
    for k in range(depth):
        at, right = a_at + k * a_step, load(b, b_at + k * b_step)
        c0 = fma(splat(item(a, at)), right, c0)
        c1 = fma(splat(item(a, at + a_row)), right, c1)
        c2 = fma(splat(item(a, at + 2 * a_row)), right, c2)
        c3 = fma(splat(item(a, at + 3 * a_row)), right, c3)
        c4 = fma(splat(item(a, at + 4 * a_row)), right, c4)
        c5 = fma(splat(item(a, at + 5 * a_row)), right, c5)
    return c0, c1, c2, c3, c4, c5
