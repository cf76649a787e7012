"""Import scikit-learn without two packages that it loads at once and that no command calls.

scipy.stats and pandas are about 40% of the imports of a run, which are most of a short one.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


def import_sklearn_leanly() -> None:
    """Afterwards both packages import as usual, and SciPy loads ``scipy.stats`` on first use."""
    if sys.modules.keys() & {"sklearn", "scipy.stats", "pandas"}:
        return
    stats = _Placeholder("scipy.stats")
    # None makes the import fail, as it does wherever the optional pandas is not installed.
    placeholders: dict[str, Any] = {"scipy.stats": stats, "pandas": None}
    sys.modules.update(placeholders)
    try:
        import_module("sklearn.base")
    finally:
        for name, placeholder in placeholders.items():
            if sys.modules.get(name, ...) is placeholder:
                del sys.modules[name]


class _Placeholder(ModuleType):
    """Gives way to the real module, should a release of scikit-learn use it while importing."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__path__":  # somebody is surveying sys.modules
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)
