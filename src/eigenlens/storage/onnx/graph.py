"""ONNX as a back end: tensor operations that record themselves in a graph."""

from collections.abc import Callable, Mapping, Sequence
from functools import partialmethod
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from eigenlens import __version__
from eigenlens._core.errors import InputError
from eigenlens._core.tensors import Size

OPSET = 18  # the first whose Resize can antialias
_IR_VERSION = 8
_MAX_BYTES = 2**31 - 2**24  # a protocol buffer's limit, less room for the nodes
_END = np.iinfo(np.int64).max

Shape = Sequence[int | str]  # a name stands for any length


class Symbol:
    """A value in a `Graph`, with those operators and methods of PyTorch's that descriptions use."""

    __array_ufunc__ = None  # a NumPy number on the left leaves the operation to us

    def __init__(self, graph: "Graph", name: str, dtype: Any) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def __bool__(self) -> bool:
        raise TypeError("A graph's values are not known yet: use Graph.choose.")

    def _unary(self, operator: str) -> "Symbol":
        return self.graph.node(operator, self)

    def _binary(self, operator: str, other: Any, *, swap: bool = False, gives: Any = None) -> Any:
        if not isinstance(other, Symbol):
            other = self.graph.constant(np.array(other, self.dtype))
        elif self.dtype.kind == "f" and other.dtype.kind == "i":
            other = other.to(self.dtype)
        return self.graph.node(operator, *((other, self) if swap else (self, other)), dtype=gives)

    def _reduce(self, operator: str, axes: int | tuple[int, ...], keepdim: bool = False) -> Any:
        return self.graph.node(operator, self, np.atleast_1d(axes), keepdims=keepdim)

    def to(self, dtype: Any) -> "Symbol":
        return self.graph.node("Cast", self, to=_element_type(dtype), dtype=dtype)

    __add__ = __radd__ = partialmethod(_binary, "Add")
    __mul__ = __rmul__ = partialmethod(_binary, "Mul")
    __sub__, __rsub__ = partialmethod(_binary, "Sub"), partialmethod(_binary, "Sub", swap=True)
    __truediv__ = partialmethod(_binary, "Div")
    __rtruediv__ = partialmethod(_binary, "Div", swap=True)
    __mod__ = partialmethod(_binary, "Mod")
    __matmul__ = partialmethod(_binary, "MatMul")
    __and__, __or__ = partialmethod(_binary, "And"), partialmethod(_binary, "Or")
    __eq__ = partialmethod(_binary, "Equal", gives=bool)
    __gt__ = partialmethod(_binary, "Greater", gives=bool)
    __ge__ = partialmethod(_binary, "GreaterOrEqual", gives=bool)
    __lt__ = partialmethod(_binary, "Less", gives=bool)
    __le__ = partialmethod(_binary, "LessOrEqual", gives=bool)
    __neg__, __invert__ = partialmethod(_unary, "Neg"), partialmethod(_unary, "Not")
    abs = partialmethod(_unary, "Abs")
    floor = partialmethod(_unary, "Floor")
    log = partialmethod(_unary, "Log")
    relu = partialmethod(_unary, "Relu")
    round = partialmethod(_unary, "Round")
    sign = partialmethod(_unary, "Sign")
    exp = partialmethod(_unary, "Exp")
    sqrt = partialmethod(_unary, "Sqrt")
    amax, amin = partialmethod(_reduce, "ReduceMax"), partialmethod(_reduce, "ReduceMin")
    mean, sum = partialmethod(_reduce, "ReduceMean"), partialmethod(_reduce, "ReduceSum")
    float, long = partialmethod(to, np.float32), partialmethod(to, np.int64)

    def __floordiv__(self, other: Size) -> "Symbol":
        return (self - self % other) / other  # Div alone would round toward 0

    def __getitem__(self, key: tuple[Any, ...]) -> "Symbol":
        """Slices with no step, and at most one ellipsis."""
        gap = key.index(...) if ... in key else len(key)
        bounds = [
            (part.start or 0, _END if part.stop is None else part.stop, at - len(key) * (at > gap))
            for at, part in enumerate(key)
            if part not in (..., slice(None))
        ]
        return self.graph.node("Slice", self, *np.array(bounds).T)

    def size(self, axis: int) -> "Symbol":
        return self.graph.take(self._shape(), self.graph.tensor(axis), 0)

    def reshape(self, *shape: Size) -> "Symbol":
        return self.graph.node("Reshape", self, self.graph.vector(*shape))

    def flatten(self, first: int) -> "Symbol":
        return self.reshape(*[0] * first, -1)  # to Reshape, 0 keeps an axis

    def unsqueeze(self, axis: int) -> "Symbol":
        return self.graph.node("Unsqueeze", self, np.array([axis]))

    def permute(self, *axes: int) -> "Symbol":
        return self.graph.node("Transpose", self, perm=axes)

    def clamp(self, min: Any = None, max: Any = None) -> "Symbol":
        raised = self if min is None else self._binary("Max", min)
        return raised if max is None else raised._binary("Min", max)

    def cumsum(self, axis: int) -> "Symbol":
        return self.graph.node("CumSum", self, axis)

    def softmax(self, axis: int) -> "Symbol":
        return self.graph.node("Softmax", self, axis=axis)

    def argmax(self, axis: int) -> "Symbol":
        return self.graph.node("ArgMax", self, axis=axis, keepdims=False, dtype=np.int64)

    def topk(self, k: Size) -> tuple["Symbol", "Symbol"]:
        values, indices = self.graph.symbol(self.dtype), self.graph.symbol(np.int64)
        self.graph.record("TopK", [self, self.graph.vector(k)], [values, indices])
        return values, indices

    def _shape(self, **span: int) -> "Symbol":
        return self.graph.node("Shape", self, dtype=np.int64, **span)


Branch = Symbol | Callable[[], Symbol]


class Graph:
    """Records the operations of `Backend`, and a few more that only an export needs."""

    def __init__(self) -> None:
        self._numbers = count()
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[tuple[Any, ...], onnx.TensorProto] = {}

    def tensor(self, values: Any) -> Symbol:
        if isinstance(values, Symbol):
            return values
        array = np.asarray(values)
        return self.constant(array.astype(np.float32) if array.dtype.kind == "f" else array)

    def arange(self, stop: Size) -> Symbol:
        return self.node("Range", 0, stop, 1)

    def concatenate(self, tensors: Sequence[Any], axis: int) -> Symbol:
        return self.node("Concat", *tensors, axis=axis)

    def take(self, values: Symbol, indices: Symbol, axis: int) -> Symbol:
        return self.node("Gather", values, indices, axis=axis)

    def count(self, codes: Symbol, n_bins: int) -> Symbol:
        zeros = self._full(self.concatenate([codes._shape(end=-1), [n_bins]], 0), 0)
        ones = self._full(codes._shape(), 1)
        return self.node("ScatterElements", zeros, codes, ones, axis=-1, reduction="add")

    def pad(self, maps: Symbol, margin: int, *, edge: bool = False) -> Symbol:
        return self.node(
            "Pad", maps, [0, 0, margin, margin] * 2, mode="edge" if edge else "constant"
        )

    def average(self, maps: Symbol, side: int, stride: int | None = None) -> Symbol:
        if side == 1:
            return maps
        return self.node("AveragePool", maps, kernel_shape=[side] * 2, strides=[stride or side] * 2)

    def correlate(self, maps: Symbol, filters: np.ndarray) -> Symbol:
        return self.node("Conv", maps, filters)

    def input(self, name: str, dtype: Any, shape: Shape) -> Symbol:
        self._inputs.append(helper.make_tensor_value_info(name, _element_type(dtype), shape))
        return Symbol(self, name, dtype)

    def constant(self, array: np.ndarray) -> Symbol:
        """An array, in its own type. Equal ones are stored once."""
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, self.symbol(array.dtype).name)
        return Symbol(self, self._constants[key].name, array.dtype)

    def vector(self, *sizes: Size) -> Symbol:
        """Sizes in a row, as operators take a shape."""
        if not any(isinstance(size, Symbol) for size in sizes):
            return self.tensor(sizes)
        parts = [size.unsqueeze(0) if isinstance(size, Symbol) else [size] for size in sizes]
        return self.concatenate(parts, 0)

    def choose(self, condition: Symbol, then: Branch, otherwise: Branch) -> Symbol:
        """One of two values. What a function records is run only if its value is chosen."""
        branches, outer = {}, self._nodes
        for name, branch in (("then_branch", then), ("else_branch", otherwise)):
            self._nodes = []
            result = branch() if callable(branch) else self.node("Identity", branch)
            info = helper.make_tensor_value_info(result.name, _element_type(result.dtype), None)
            branches[name] = helper.make_graph(self._nodes, result.name, [], [info])
        self._nodes = outer
        return self.node("If", condition, dtype=result.dtype, **branches)

    def node(self, operator: str, *inputs: Any, dtype: Any = None, **attributes: Any) -> Symbol:
        """An operator's one output, by default of its first input's type."""
        symbols = [None if one is None else self.tensor(one) for one in inputs]
        output = self.symbol(dtype or self.tensor(inputs[0]).dtype)
        self.record(operator, symbols, [output], **attributes)
        return output

    def symbol(self, dtype: Any) -> Symbol:
        return Symbol(self, f"v{next(self._numbers)}", dtype)

    def record(
        self, operator: str, inputs: Sequence[Symbol | None], outputs: list[Symbol], **options: Any
    ) -> None:
        sources = ["" if one is None else one.name for one in inputs]
        results = [one.name for one in outputs]
        self._nodes.append(helper.make_node(operator, sources, results, **options))

    def serialised(
        self, outputs: Mapping[str, tuple[Symbol, Shape]], metadata: dict[str, str]
    ) -> bytes:
        """The file's contents."""
        if (n_bytes := sum(len(key[2]) for key in self._constants)) > _MAX_BYTES:
            raise InputError(
                f"The model's {n_bytes / 2**30:.1f} GB of weights are over ONNX's limit of 2 GB."
            )
        infos = []
        for name, (value, shape) in outputs.items():
            self.record("Identity", [value], [Symbol(self, name, value.dtype)])
            infos.append(helper.make_tensor_value_info(name, _element_type(value.dtype), shape))
        constants = [*self._constants.values()]
        model = helper.make_model(
            helper.make_graph(self._nodes, "eigenlens", self._inputs, infos, constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
            producer_name="eigenlens",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return model.SerializeToString()

    def _full(self, shape: Symbol, value: float) -> Symbol:
        filling = numpy_helper.from_array(np.array([value], np.float32))
        return self.node("ConstantOfShape", shape, value=filling, dtype=np.float32)


def _element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
