"""A model as a JSON tree and a dictionary of arrays, and back.

None, bools, integers, finite floats, strings and lists stand for themselves in the tree. Every
other value is a JSON object with a "type"; docs/model-format.md lists them.
"""

import dataclasses
import inspect
import math
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.state import Saveable, expect
from eigenlens.storage.kinds import KINDS, class_of

_RUN_TIME_SETTINGS = ("n_jobs", "device")
_SCIKIT_LEARN_FIELDS = ("n_features_in_", "feature_names_in_")  # present after some fits only
_ARRAY_TYPES = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
_MAX_TEXT_CHARACTERS = 2**26  # in one array, where every string takes the room of the longest

Arrays = dict[str, np.ndarray]


def to_tree(model: Any) -> tuple[Any, Arrays]:
    """The tree of a fitted model, and the C-contiguous arrays that it names."""
    if not isinstance(model, Saveable):
        raise _refusal(model, "model")
    encoder = _Encoder()
    return encoder.value(model, "model", must_be_fitted=True), encoder.arrays


def from_tree(tree: Any, arrays: Arrays) -> Any:
    """Rebuild a model, checking each part before the part that holds it."""
    model = _decode(tree, arrays, must_be_fitted=True)
    expect(isinstance(model, Saveable), "it holds no model")
    return model


def _setting_names(kind: Any) -> list[str]:
    return [name for name in inspect.signature(kind).parameters if name not in _RUN_TIME_SETTINGS]


def _refusal(value: Any, place: str) -> InputError:
    return InputError(
        f"A model file cannot hold the {type(value).__name__} at {place}, since loading it would "
        "mean running code: save this model with joblib.dump instead."
    )


class _Encoder:
    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self._stored: dict[int, tuple[str, np.ndarray]] = {}  # holding each keeps its id unique

    def value(self, value: Any, place: str, must_be_fitted: bool = False) -> Any:
        if isinstance(value, np.floating) and value.dtype.str[1:] in _ARRAY_TYPES:
            # Kept apart from Python's floats, which NumPy promotes differently.
            return {"type": value.dtype.name, "value": repr(float(value))}
        if isinstance(value, np.integer | np.bool_ | np.str_):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"type": "float", "value": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return None  # fitting has advanced it, so it could not repeat the fit anyway
        if isinstance(value, Saveable):
            return self._saveable(value, place, must_be_fitted)
        if isinstance(value, np.ndarray):
            return self._array(value, place)
        if hasattr(value, "tocsr"):  # the landmarks of a kernel head fitted on sparse features
            csr = value.tocsr()
            arrays = self.value([csr.data, csr.indices, csr.indptr], place)
            return {"type": "csr", "shape": list(csr.shape), "items": arrays}
        if type(value) is dict:
            return {"type": "dict", "items": self.value([list(p) for p in value.items()], place)}
        if type(value) not in (list, tuple):
            raise _refusal(value, place)
        items = [self.value(item, f"{place}.{i}", must_be_fitted) for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"type": "tuple", "items": items}

    def _array(self, array: np.ndarray, place: str) -> Any:
        if array.dtype.kind in "UOT":
            kind = "strings" if array.dtype.kind == "U" else "objects"
            items = self.value(array.ravel().tolist(), place)
            return {"type": kind, "shape": list(array.shape), "items": items}
        if array.dtype.str[1:] not in _ARRAY_TYPES:
            raise InputError(
                f"A model file cannot hold the {array.dtype} values at {place}: "
                "use text or numbers, or save this model with joblib.dump."
            )
        if id(array) not in self._stored:
            self._stored[id(array)] = place, array
            # safetensors writes any other order or byte order wrongly.
            self.arrays[place] = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        return {"type": "array", "name": self._stored[id(array)][0]}

    def _saveable(self, value: Any, place: str, must_be_fitted: bool) -> Any:
        tag = getattr(value, "state_tag", "")
        if tag not in KINDS or type(value) is not class_of(tag):  # a subclass is foreign too
            raise _refusal(value, place)
        node = {"type": "part", "tag": tag, "state": None}
        node["settings"] = self._fields(value, _setting_names(type(value)), place, False)
        if dataclasses.is_dataclass(value):
            node["state"] = {}
        elif all(hasattr(value, name) for name in value.state_fields):
            extra = [name for name in _SCIKIT_LEARN_FIELDS if name in vars(value)]
            node["state"] = self._fields(value, [*value.state_fields, *extra], place, True)
        elif must_be_fitted:
            raise InputError(f"This {type(value).__name__} is not fitted: call fit before save.")
        return node

    def _fields(self, owner: Any, names: list[str], place: str, must_be_fitted: bool) -> Any:
        return {
            name: self.value(getattr(owner, name), f"{place}.{name}", must_be_fitted)
            for name in dict.fromkeys(names)
        }


def _decode(node: Any, arrays: Arrays, must_be_fitted: bool = False) -> Any:
    if isinstance(node, list):
        return [_decode(item, arrays, must_be_fitted) for item in node]
    if not isinstance(node, dict):
        return node
    match node:
        case {"type": "tuple", "items": list(items)}:
            return tuple(_decode(items, arrays, must_be_fitted))
        case {"type": "dict", "items": list(items)}:
            return dict(_decode(items, arrays))
        case {"type": "csr", "shape": list(shape), "items": list(items)}:
            from scipy.sparse import csr_array

            matrix = csr_array(tuple(_decode(items, arrays)), shape=tuple(shape))
            matrix.check_format(full_check=True)
            return matrix
        case {"type": "float", "value": str(text)}:
            return float(text)
        case {"type": "float16" | "float32" | "float64" as name, "value": str(text)}:
            return np.dtype(name).type(text)
        case {"type": "array", "name": str(name)}:
            expect(name in arrays, f"the array {name!r} is missing")
            expect(arrays[name].dtype.str[1:] in _ARRAY_TYPES, f"{name!r} has an unknown type")
            return arrays[name]
        case {"type": "strings", "shape": list(shape), "items": list(items)}:
            expect(all(isinstance(item, str) for item in items), "text is mixed with other values")
            n_characters = len(items) * max(map(len, items), default=0)
            expect(n_characters <= _MAX_TEXT_CHARACTERS, "it holds too much text")
            return np.array(items, dtype=str).reshape(shape)
        case {"type": "objects", "shape": list(shape), "items": list(items)}:
            values = _decode(items, arrays)
            expect(all(np.isscalar(v) or v is None for v in values), "labels are not plain values")
            return np.array(values, dtype=object).reshape(shape)
        case {"type": "part", "tag": str(tag), "settings": dict(settings), "state": dict() | None}:
            return _decode_part(tag, settings, node["state"], arrays, must_be_fitted)
    return expect(False, f"a value of type {node.get('type')!r} is malformed")


def _decode_part(tag: str, settings: Any, state: Any, arrays: Arrays, must_be_fitted: bool) -> Any:
    expect(tag in KINDS, f"this release does not know its part {tag!r}")
    kind = class_of(tag)
    wrong = settings.keys() ^ _setting_names(kind)
    expect(not wrong, f"the settings {sorted(wrong)} of {tag} are missing or unknown")
    part = kind(**{name: _decode(node, arrays) for name, node in settings.items()})
    if state is None:
        expect(not (must_be_fitted or dataclasses.is_dataclass(part)), f"its {tag} is not fitted")
        return part
    optional = set(_SCIKIT_LEARN_FIELDS) - set(kind.state_fields)
    wrong = (state.keys() - optional) ^ set(kind.state_fields)
    expect(not wrong, f"the fields {sorted(wrong)} of {tag} are missing or unknown")
    for name, node in state.items():
        setattr(part, name, _decode(node, arrays, must_be_fitted=True))
    _check_scikit_learn_fields(vars(part) if state else {})
    part.check_state()
    return part


def _check_scikit_learn_fields(fields: dict[str, Any]) -> None:
    count = fields.get("n_features_in_", 1)
    expect(type(count) is int and count >= 1, f"n_features_in_ is {count!r}")
    if "feature_names_in_" in fields:
        names = fields["feature_names_in_"]
        fits = isinstance(names, np.ndarray) and names.shape == (count,)
        expect(fits and all(isinstance(n, str) for n in names), "the feature names do not fit")
