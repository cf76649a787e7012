"""A model as a JSON tree and a dictionary of arrays, and back.

None, bools, integers, finite floats, strings and lists stand for themselves in the tree. Every
other value is a JSON object with a "type"; docs/model-format.md lists them.
"""

import math
import os
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.state import expect
from eigenlens.storage.schema import SCHEMA, tag_of

_SCIKIT_LEARN_FIELDS = ("n_features_in_", "feature_names_in_")  # present after some fits only
_ARRAY_TYPES = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
_MAX_TEXT_CHARACTERS = 2**26  # in one array, where every string takes the room of the longest

Arrays = dict[str, np.ndarray]


def to_tree(model: Any) -> tuple[Any, Arrays]:
    """The tree of a fitted model, and the C-contiguous arrays that it names."""
    if tag_of(model) is None:
        raise _refusal(model, "model")
    encoder = _Encoder()
    return encoder.value(model, "model", must_be_fitted=True), encoder.arrays


def from_tree(tree: Any, arrays: Arrays) -> Any:
    """Rebuild a model, checking each object before the one that holds it."""
    model = _decode(tree, arrays, must_be_fitted=True)
    expect(tag_of(model) is not None, "it holds no model")
    return model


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
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return None  # fitting has advanced it, so it could not repeat the fit anyway
        if (tag := tag_of(value)) is not None:
            return self._object(value, tag, place, must_be_fitted)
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

    def _object(self, value: Any, tag: str, place: str, must_be_fitted: bool) -> Any:
        entry = SCHEMA[tag]
        node: dict[str, Any] = {"type": "object", "tag": tag, "state": None}
        node["settings"] = self._fields(value, entry.settings, place, False)
        if all(hasattr(value, name) for name in entry.fields):
            extra = [name for name in _SCIKIT_LEARN_FIELDS if hasattr(value, name)]
            node["state"] = self._fields(value, [*entry.fields, *extra], place, True)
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
        case {
            "type": "object",
            "tag": str(tag),
            "settings": dict(settings),
            "state": dict() | None,
        }:
            return _decode_object(tag, settings, node["state"], arrays, must_be_fitted)
    return expect(False, f"a value of type {node.get('type')!r} is malformed")


def _decode_object(
    tag: str, settings: Any, state: Any, arrays: Arrays, must_be_fitted: bool
) -> Any:
    expect(tag in SCHEMA, f"this release does not know {tag!r}")
    entry = SCHEMA[tag]
    unknown = settings.keys() - entry.settings
    expect(not unknown, f"the settings {sorted(unknown)} of {tag} are unknown")
    made = {name: _decode(node, arrays) for name, node in settings.items()}
    if state is None:
        expect(entry.is_estimator and not must_be_fitted, f"its {tag} is not fitted")
        return entry.kind(**made)
    unknown = state.keys() - {*entry.fields, *_SCIKIT_LEARN_FIELDS}
    expect(not unknown, f"the fields {sorted(unknown)} of {tag} are unknown")
    fields = {name: _decode(node, arrays, must_be_fitted=True) for name, node in state.items()}
    if entry.is_estimator:
        missing = set(entry.fields) - state.keys()
        expect(not missing, f"the fields {sorted(missing)} of {tag} are missing")
        _check_scikit_learn_fields(fields)
        vars(loaded := entry.kind(**made)).update(fields)
    else:
        loaded = entry.kind(**fields)
    loaded.check_state()
    return loaded


def _check_scikit_learn_fields(fields: dict[str, Any]) -> None:
    count = fields.get("n_features_in_", 1)
    expect(type(count) is int and count >= 1, f"n_features_in_ is {count!r}")
    if "feature_names_in_" in fields:
        names = fields["feature_names_in_"]
        fits = isinstance(names, np.ndarray) and names.shape == (count,)
        expect(fits and all(isinstance(n, str) for n in names), "the feature names do not fit")
