"""Users' text, made safe to show, and numbers in words."""

import re
from collections.abc import Iterable
from typing import Any

# Control codes, marks that reorder or break a line, and bytes of a file name that are not text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: Any) -> str:
    """``text`` with whatever a terminal or a page would act on spelt out, such as ``\\x1b``."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def class_names(model: Any) -> list[str]:
    """A model's classes as text; those of a model trained in Python may be numbers."""
    return [str(label) for label in model.classes_.tolist()]


def count(number: int, noun: str) -> str:
    """Such as "1 image", "2,100 images" or "3 classes"."""
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


def some(names: Iterable[Any], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    names = [str(name) for name in names]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def percent(share: float | None) -> str:
    """A share to one decimal, which is 100.0% only when it is all; a dash for None."""
    return "-" if share is None else f"{share if share == 1 else min(share, 0.999):.1%}"
