"""Which files and folders the user asked to leave out."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterable

from eigenlens._core.errors import InputError
from eigenlens.datasets.dataset import same_text

Patterns = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None


class Exclusion:
    """Glob patterns for any run of whole names below the folder that is searched.

    A pattern with a slash may also be a path from the working folder, as a shell completes it.
    """

    def __init__(self, patterns: Patterns = None) -> None:
        given = [patterns] if isinstance(patterns, str | os.PathLike) else list(patterns or ())
        if not all(isinstance(pattern, str | os.PathLike) for pattern in given):
            raise InputError(f"exclude must be patterns such as '*_mask.png', not {patterns!r}.")
        texts = [_comparable(os.fspath(pattern)) for pattern in given]
        texts += [text.replace("[", "[[]") for text in texts if "[" in text]  # as in "[old]"
        self._names = _either(f"*/{text.removeprefix('./').strip('/')}/*" for text in texts)
        here = glob.escape(_absolute("."))
        self._paths = _either(
            _comparable(os.path.normpath(os.path.join(here, text))) + "/*"  # noqa: PTH118
            for text in texts
            if "/" in text.rstrip("/")
        )

    def matches(self, relative: str, path: str) -> bool:
        """Whether to leave out ``path``, which is ``relative`` from the folder that is searched."""
        return bool(
            (self._names and self._names.match(f"/{_comparable(relative)}/"))
            or (self._paths and self._paths.match(f"{_absolute(path)}/"))
        )


def _either(patterns: Iterable[str]) -> re.Pattern[str] | None:
    expression = "|".join(map(fnmatch.translate, patterns))
    return re.compile(expression, re.IGNORECASE) if expression else None


def _absolute(path: str) -> str:
    return _comparable(os.path.abspath(path))  # noqa: PTH100


def _comparable(text: str) -> str:
    return same_text(text).replace("\\", "/")
