"""Findings that change how a result should be read."""

from typing import NamedTuple

from eigenlens._core.errors import ModelFileError


class Caution(NamedTuple):
    """Something that a user should know before trusting a result.

    Attributes
    ----------
    kind : str
        A fixed word for programs, such as "related", "shortcut", "shift" or "in_training".
    message : str
        What was found and what to do about it, for people.
    """

    kind: str
    message: str

    def check_state(self) -> None:
        if not all(isinstance(text, str) for text in self):
            raise ModelFileError("a caution is not text")
