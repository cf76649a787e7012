"""A vector of LANES float32 values for Numba kernels.

LLVM's loop vectoriser will not keep a tile of sums in registers across an inner loop whose length
is known only at run time. With explicit vectors it does, so one compiled kernel serves every patch
size. LLVM maps them to whatever the processor has: SSE, AVX2, AVX-512 or NEON.

Indices count elements of a C-contiguous array, whatever its shape, and are not checked.
"""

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

LANES = 16
HAS_WIDE_REGISTERS = bool(get_host_cpu_features().get("avx512f"))  # 32 that hold a vector each

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="eigenlens_vector")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _operation(define: Callable[..., Any]) -> Any:
    """``intrinsic``, typed so that callers are not held to the definition's extra argument."""
    return intrinsic(define)


def _address(context: Any, builder: Any, array_type: Any, arguments: Any, target: Any) -> Any:
    data = context.make_array(array_type)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), target.as_pointer())


def _broadcast(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(None))


@_operation
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """LANES consecutive values of a float32 array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments, _FLOATS), align=4)

    return _vector(array, types.intp), build


@_operation
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write LANES consecutive values to an array of float32, or of narrow unsigned integers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[2]
        if array.dtype != types.float32:
            narrow = ir.VectorType(ir.IntType(array.dtype.bitwidth), LANES)
            value = builder.trunc(builder.fptosi(value, _INTEGERS), narrow)
        builder.store(value, _address(context, builder, array, arguments, value.type), align=1)

    return types.void(array, types.intp, _vector), build


@_operation
def splat(typing_context: Any, value: Any) -> Any:
    """One value in every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(builder, arguments[0], _FLOATS)

    return _vector(types.float32), build


@_operation
def element(typing_context: Any, array: Any, index: Any) -> Any:
    """``array.flat[index]``, without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_data_type(array.dtype)
        return builder.load(_address(context, builder, array, arguments, kind))

    return array.dtype(array, types.intp), build


def _call_llvm(name: str) -> Callable[..., Any]:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(arguments))
        full_name = f"llvm.{name}.v{LANES}f32"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, full_name), arguments
        )

    return build


@_operation
def multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``."""
    return _vector(_vector, _vector, _vector), _call_llvm("fmuladd")


@_operation
def magnitude(typing_context: Any, vector: Any) -> Any:
    """``abs(vector)``."""
    return _vector(_vector), _call_llvm("fabs")


@_operation
def square_root(typing_context: Any, vector: Any) -> Any:
    """``sqrt(vector)``."""
    return _vector(_vector), _call_llvm("sqrt")


@_operation
def maximum(typing_context: Any, a: Any, b: Any) -> Any:
    """The larger in each lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _larger(builder, *arguments)

    return _vector(_vector, _vector), build


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _across_lanes(combine: Callable[..., Any]) -> Callable[..., Any]:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        for step in (8, 4, 2, 1):
            partners = _INTEGERS([lane ^ step for lane in range(LANES)])
            vector = combine(builder, vector, builder.shuffle_vector(vector, vector, partners))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return build


@_operation
def total(typing_context: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return types.float32(_vector), _across_lanes(lambda builder, a, b: builder.fadd(a, b))


@_operation
def largest(typing_context: Any, vector: Any) -> Any:
    """The largest lane."""
    return types.float32(_vector), _across_lanes(_larger)


@_operation
def where_above(typing_context: Any, vector: Any, threshold: Any, value: Any) -> Any:
    """``value`` in the lanes where ``vector > threshold``, and 0 in the others."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_above = builder.fcmp_ordered(">", arguments[0], arguments[1])
        return builder.select(is_above, arguments[2], _FLOATS(None))

    return _vector(_vector, _vector, _vector), build


@_operation
def is_zero(typing_context: Any, vector: Any) -> Any:
    """Whether every lane is 0."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = builder.fcmp_unordered("!=", arguments[0], _FLOATS(None))
        bits = builder.bitcast(lanes, ir.IntType(LANES))
        return builder.icmp_unsigned("==", bits, bits.type(0))

    return types.boolean(_vector), build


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
        shifted = builder.add(values, _broadcast(builder, arguments[4], run))
        builder.store(shifted, _address(context, builder, array, arguments, run), align=4)

    return types.void(array, types.intp, table, types.intp, types.int32), build


@_operation
def count_bits(typing_context: Any, bits: Any) -> Any:
    """How many bits of a uint64 are set."""
    return types.int64(types.uint64), lambda context, builder, _, values: builder.ctpop(values[0])


@inlined
def aligned(scratch: Any) -> Any:
    """A float32 array less one vector, starting on a cache line, which Numba's do not."""
    start = -np.intp(scratch.ctypes.data) // 4 % LANES
    return scratch[start : start + len(scratch) - LANES]


@inlined
def add_products(x: Any, y: Any, factor: Any, x_sum: Any, y_sum: Any) -> tuple[Any, Any]:
    """Two sums that share a factor, which is then loaded once."""
    return multiply_add(x, factor, x_sum), multiply_add(y, factor, y_sum)


@inlined
def run_sum(array: Any, index: int, length: int) -> Any:
    """In each lane, the sum of ``length`` consecutive values from that lane's own."""
    sums = load(array, index)
    for step in range(1, length):
        sums = sums + load(array, index + step)
    return sums


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    @type_callable(symbol)
    def infer(context: Any) -> Any:
        return lambda a, b: _vector if a == b == _vector else None

    @lower_builtin(symbol, _VectorType, _VectorType)
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
