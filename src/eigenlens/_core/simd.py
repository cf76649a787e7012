"""Vectors of float32 values for Numba kernels: LANES of them, or twice as many in a wide one.

LLVM's loop vectoriser will not keep a tile of sums in registers across an inner loop whose length
is known only at run time. With explicit vectors it does, so one compiled kernel serves every patch
size. LLVM maps them to whatever the processor has: SSE, AVX2, AVX-512 or NEON.

A tile is a tuple of vectors, whose length is a constant. Indices count elements of a C-contiguous
array, whatever its shape, and are not checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from eigenlens._core.jit import inlined

LANES: int = 16
WIDE: int = 2 * LANES
HAS_WIDE_REGISTERS: bool = get_host_cpu_features().get("avx512f", False)  # 32, a vector each

_INT = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"eigenlens_vector{lanes}")


_vector, _wide = _VectorType(LANES), _VectorType(WIDE)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.VectorType(ir.FloatType(), numba_type.lanes))


def _operation(define: Callable[..., Any]) -> Any:
    """``intrinsic``, typed so that callers are not held to the definition's extra argument."""
    return intrinsic(prefer_literal=True)(define)


def _address(context: Any, builder: Any, array_type: Any, arguments: Any, target: Any) -> Any:
    data = context.make_array(array_type)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), target.as_pointer())


def _run(context: Any, array_type: Any, lanes: int) -> Any:
    return ir.VectorType(context.get_data_type(array_type.dtype), lanes)


def _pick(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    """A vector of some of the lanes of ``a`` followed by ``b``."""
    return builder.shuffle_vector(a, b, ir.VectorType(_INT, len(lanes))(list(lanes)))


def _broadcast(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _INT(0))
    return _pick(builder, first, first, [0] * lanes)


def _as_floats(builder: Any, values: Any) -> Any:
    floats = ir.VectorType(ir.FloatType(), values.type.count)
    return values if values.type == floats else builder.uitofp(values, floats)


def _as_stored(builder: Any, values: Any, kind: Any) -> Any:
    if values.type == kind:
        return values
    return builder.trunc(builder.fptosi(values, ir.VectorType(_INT, kind.count)), kind)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _loader(vector: _VectorType) -> Any:
    @_operation
    def load(typing_context: Any, array: Any, index: Any) -> Any:
        """Consecutive values of an array of float32, or of narrow unsigned integers."""

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = _run(context, array, vector.lanes)
            address = _address(context, builder, array, arguments, kind)
            return _as_floats(builder, builder.load(address, align=1))

        return vector(array, types.intp), build

    return load


def _splatter(vector: _VectorType) -> Any:
    @_operation
    def splat(typing_context: Any, value: Any) -> Any:
        """One value in every lane."""

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _broadcast(builder, arguments[0], vector.lanes)

        return vector(types.float32), build

    return splat


load, load_wide = _loader(_vector), _loader(_wide)
splat, splat_wide = _splatter(_vector), _splatter(_wide)


@_operation
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write consecutive values to an array of float32, or of narrow unsigned integers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = _as_stored(builder, arguments[2], _run(context, array, vector.lanes))
        builder.store(value, _address(context, builder, array, arguments, value.type), align=1)

    return types.void(array, types.intp, vector), build


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    count = _broadcast(builder, builder.trunc(count, _INT), lanes)
    return builder.icmp_signed("<", count.type(list(range(lanes))), count)


def _suffix(array: Any, lanes: int) -> str:
    return f"v{lanes}{'f' if array.dtype == types.float32 else 'i'}{array.dtype.bitwidth}.p0"


@_operation
def _load_first(typing_context: Any, array: Any, index: Any, count: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = _run(context, array, LANES), f"llvm.masked.load.{_suffix(array, LANES)}"
        address = _address(context, builder, array, arguments, kind)
        mask = _first_lanes(builder, arguments[2], LANES)
        return _as_floats(builder, _call(builder, name, kind, address, _INT(1), mask, kind(None)))

    return _vector(array, types.intp, types.intp), build


@_operation
def _store_first(typing_context: Any, array: Any, index: Any, vector: Any, count: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = _as_stored(builder, arguments[2], _run(context, array, vector.lanes))
        address = _address(context, builder, array, arguments, value.type)
        mask = _first_lanes(builder, arguments[3], vector.lanes)
        name = f"llvm.masked.store.{_suffix(array, vector.lanes)}"
        _call(builder, name, ir.VoidType(), value, address, _INT(1), mask)

    return types.void(array, types.intp, vector, types.intp), build


@_operation
def _lanes(typing_context: Any, vector: Any) -> Any:
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.lanes)


@inlined
def load_some(array: Any, index: int, count: int) -> Any:
    """`load` that reads no more than ``count`` values; the other lanes are 0."""
    return load(array, index) if count >= LANES else _load_first(array, index, count)


@inlined
def store_some(array: Any, index: int, vector: Any, count: int) -> None:
    """`store` that writes no more than ``count`` values."""
    if count >= _lanes(vector):
        store(array, index, vector)
    else:
        _store_first(array, index, vector, count)


@_operation
def load_interleaved(typing_context: Any, array: Any, index: Any, n: Any) -> Any:
    """The tile of ``n`` vectors whose values take turns in the array, as a pixel's channels do."""
    step = n.literal_value

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = _run(context, array, step * LANES)
        run = builder.load(_address(context, builder, array, arguments, kind), align=1)
        picked = (_pick(builder, run, run, range(i, step * LANES, step)) for i in range(step))
        return cgutils.pack_array(builder, [_as_floats(builder, own) for own in picked])

    return types.UniTuple(_vector, step)(array, types.intp, n), build


@_operation
def interleaved(typing_context: Any, tile: Any) -> Any:
    """The lanes of 2, 4, 8 or 16 vectors in turns. For 16, that is their transpose."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors, half = cgutils.unpack_tuple(builder, arguments[0]), len(tile) // 2
        zips = np.arange(2 * LANES).reshape(2, LANES).T.reshape(2, LANES).tolist()
        for _ in range(half.bit_length()):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [_pick(builder, a, b, lanes) for a, b in pairs for lanes in zips]
        return cgutils.pack_array(builder, vectors)

    return tile(tile), build


@_operation
def repeated(typing_context: Any, vector: Any, n: Any) -> Any:
    """A tile of ``n`` times one vector."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.pack_array(builder, [arguments[0]] * n.literal_value)

    return types.UniTuple(vector, n.literal_value)(vector, n), build


def _each(context: Any, builder: Any, array: Any, arguments: Any, tile: Any, target: Any) -> Any:
    """An address for each vector of a tile, from the arguments (array, index, step)."""
    values, index, step = arguments[:3]
    places = (builder.add(index, builder.mul(step, step.type(i))) for i in range(len(tile)))
    return [_address(context, builder, array, (values, at), target) for at in places]


@_operation
def load_tile(typing_context: Any, array: Any, index: Any, step: Any, n: Any) -> Any:
    """``n`` vectors of a float32 array, which start ``step`` apart."""
    tile = types.UniTuple(_vector, n.literal_value)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _each(context, builder, array, arguments, tile, _run(context, array, LANES))
        return cgutils.pack_array(builder, [builder.load(at, align=4) for at in addresses])

    return tile(array, types.intp, types.intp, n), build


@_operation
def store_tile(typing_context: Any, array: Any, index: Any, step: Any, tile: Any) -> Any:
    """The inverse of `load_tile`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, arguments[3])
        addresses = _each(context, builder, array, arguments, tile, vectors[0].type)
        for vector, address in zip(vectors, addresses, strict=True):
            builder.store(vector, address, align=4)

    return types.void(array, types.intp, types.intp, tile), build


@_operation
def add_multiples(
    typing_context: Any, array: Any, index: Any, step: Any, vector: Any, tile: Any
) -> Any:
    """``tile[i] + array[index + i * step] * vector`` for each ``i``: a step of a product."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _each(context, builder, array, arguments, tile, ir.FloatType())
        factors = (_broadcast(builder, builder.load(at), vector.lanes) for at in addresses)
        pairs = zip(factors, cgutils.unpack_tuple(builder, arguments[4]), strict=True)
        sums = [_math(builder, "fmuladd", factor, arguments[3], own) for factor, own in pairs]
        return cgutils.pack_array(builder, sums)

    return tile(array, types.intp, types.intp, vector, tile), build


@_operation
def element(typing_context: Any, array: Any, index: Any) -> Any:
    """``array.flat[index]``, without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_data_type(array.dtype)
        return builder.load(_address(context, builder, array, arguments, kind))

    return array.dtype(array, types.intp), build


def _math(builder: Any, name: str, *vectors: Any) -> Any:
    return _call(builder, f"llvm.{name}.v{vectors[0].type.count}f32", vectors[0].type, *vectors)


def _lane_wise(vector: Any, n_operands: int, compute: Callable[..., Any]) -> Any:
    return vector(*[vector] * n_operands), lambda _, builder, __, own: compute(builder, *own)


@_operation
def multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``."""
    return _lane_wise(a, 3, lambda builder, *own: _math(builder, "fmuladd", *own))


@_operation
def magnitude(typing_context: Any, vector: Any) -> Any:
    """``abs(vector)``."""
    return _lane_wise(vector, 1, lambda builder, own: _math(builder, "fabs", own))


@_operation
def square_root(typing_context: Any, vector: Any) -> Any:
    """``sqrt(vector)``."""
    return _lane_wise(vector, 1, lambda builder, own: _math(builder, "sqrt", own))


@_operation
def maximum(typing_context: Any, a: Any, b: Any) -> Any:
    """The larger in each lane."""
    return _lane_wise(a, 2, _larger)


@_operation
def minimum(typing_context: Any, a: Any, b: Any) -> Any:
    """The smaller in each lane."""
    return _lane_wise(
        a, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
    )


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_operation
def add_above(typing_context: Any, sums: Any, vector: Any, threshold: Any, value: Any) -> Any:
    """``sums``, plus ``value`` in the lanes where ``vector > threshold``."""

    def compute(builder: Any, sums: Any, vector: Any, threshold: Any, value: Any) -> Any:
        is_above = builder.fcmp_ordered(">", vector, threshold)
        return builder.select(is_above, builder.fadd(sums, value), sums)

    return _lane_wise(sums, 4, compute)


@_operation
def _split_exponent(typing_context: Any, vector: Any) -> Any:
    """``m`` from the root of 1/2 to that of 2, and ``e``, such that ``vector = m 2^e``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers, floats = ir.VectorType(_INT, vector.lanes), arguments[0].type
        bits, least = builder.bitcast(arguments[0], integers), np.float32(0.5**0.5).view(np.int32)
        exponent = builder.ashr(builder.sub(bits, integers(int(least))), integers(23))
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, integers(23))), floats)
        return cgutils.pack_array(builder, [mantissa, builder.sitofp(exponent, floats)])

    return types.UniTuple(vector, 2)(vector), build


@inlined
def logarithm(vector: Any) -> Any:
    """``log(vector)``, as ``2 atanh((m - 1) / (m + 1)) + e log 2``, for positive values."""
    mantissa, exponent = _split_exponent(vector)
    ratio = (mantissa - splat(1)) / (mantissa + splat(1))
    square = ratio * ratio
    series = multiply_add(multiply_add(square, splat(2 / 7), splat(2 / 5)), square, splat(2 / 3))
    return multiply_add(multiply_add(series, square, splat(2)), ratio, exponent * splat(np.log(2)))


def _across_lanes(vector: Any, combine: Callable[..., Any]) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own = arguments[0]
        while (half := own.type.count // 2) > 0:
            low, high = (_pick(builder, own, own, range(at, at + half)) for at in (0, half))
            own = combine(builder, low, high)
        return builder.extract_element(own, _INT(0))

    return types.float32(vector), build


@_operation
def total(typing_context: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return _across_lanes(vector, lambda builder, a, b: builder.fadd(a, b))


@_operation
def largest(typing_context: Any, vector: Any) -> Any:
    """The largest lane."""
    return _across_lanes(vector, _larger)


@_operation
def nonzero_bits(typing_context: Any, array: Any, index: Any) -> Any:
    """A uint64 whose bit ``i`` says whether element ``index + i`` of an integer array is set."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        run = ir.VectorType(ir.IntType(array.dtype.bitwidth), 64)
        values = builder.load(_address(context, builder, array, arguments, run), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", values, run(None)), ir.IntType(64))

    return types.uint64(array, types.intp), build


@_operation
def store_shifted(
    typing_context: Any, array: Any, index: Any, table: Any, row: Any, shift: Any
) -> Any:
    """``array[index : index + 8] = table[row] + shift``, for int32 arrays."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        run = ir.VectorType(ir.IntType(32), 8)
        rows = builder.bitcast(
            context.make_array(table)(context, builder, arguments[2]).data, run.as_pointer()
        )
        values = builder.load(builder.gep(rows, [arguments[3]]), align=4)
        shifted = builder.add(values, _broadcast(builder, arguments[4], 8))
        builder.store(shifted, _address(context, builder, array, arguments, run), align=4)

    return types.void(array, types.intp, table, types.intp, types.int32), build


@_operation
def count_bits(typing_context: Any, bits: Any) -> Any:
    """How many bits of a uint64 are set."""
    return types.int64(types.uint64), lambda context, builder, _, values: builder.ctpop(values[0])


def _aligned(room: Any) -> Any:
    """A float32 array less one vector, from a cache line on: loads across two cost double."""
    start = -np.intp(room.ctypes.data) // 4 % LANES
    return room[start : start + len(room) - LANES]


_aligned_in_kernel = inlined(_aligned)


def aligned_empty(*shape: int) -> np.ndarray:
    """A float32 array for a kernel to fill, which starts on a cache line."""
    return _aligned(np.empty(math.prod(shape) + LANES, np.float32)).reshape(shape)


@inlined
def aligned_zeros(size: int) -> Any:
    """A kernel's scratch, which starts on a cache line."""
    return _aligned_in_kernel(np.zeros(size + LANES, np.float32))


@inlined
def whole_vectors(size: int) -> int:
    """``size``, rounded up to a multiple of LANES."""
    return size + -size % LANES


@inlined
def add_products(x: Any, y: Any, factor: Any, x_sum: Any, y_sum: Any) -> tuple[Any, Any]:
    """Two sums that share a factor, which is then loaded once."""
    return multiply_add(x, factor, x_sum), multiply_add(y, factor, y_sum)


@inlined
def sum_runs(values: np.ndarray, n_runs: int, length: int) -> None:
    """In place, the sums of a whole number of vectors of runs of ``length`` values."""
    while length % 2 == 0:
        length //= 2
        for at in range(0, n_runs * length, LANES):
            even, odd = load_interleaved(values, 2 * at, 2)
            store(values, at, even + odd)
    for run in range(n_runs if length > 1 else 0):
        own = np.float32(0)
        for at in range(run * length, (run + 1) * length):
            own += element(values, at)
        values[run] = own


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    @type_callable(symbol)
    def infer(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, _VectorType) and a == b else None

    @lower_builtin(symbol, _VectorType, _VectorType)
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
