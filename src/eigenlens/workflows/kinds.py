"""Which kind of model a workflow was given, told without importing the other kinds."""

import os
from typing import Any, Literal

from eigenlens._core.errors import InputError

Kind = Literal["ImageClassifier", "AnomalyDetector", "SceneClassifier"]


def is_kind(model: Any, kind: Kind) -> bool:
    return any(base.__name__ == kind for base in type(model).__mro__)


def kind_of(model: Any, caller: str, *accepted: Kind) -> Kind:
    """The one of ``accepted`` that a fitted model is. Anything else is refused."""
    for kind in accepted:
        if is_kind(model, kind):
            if not any(name.endswith("_") for name in vars(model)):
                raise InputError(f"{caller} takes a fitted model: call its fit first.")
            return kind
    kinds = " or ".join(filter(None, [", ".join(accepted[:-1]), accepted[-1]]))
    hint = ": open a model file with eigenlens.load" if isinstance(model, str | os.PathLike) else ""
    raise InputError(f"{caller} takes an {kinds}, not {type(model).__name__}{hint}.")
