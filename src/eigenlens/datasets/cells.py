"""Keep text as text in a CSV that a spreadsheet opens, and undo that on reading."""

import re

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def escape_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. Plain numbers are left.

    The bytes of a file name that are not UTF-8 are spelt out, as ``\\xe9``.
    """
    if not text.isascii():
        text = re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) - 0xDC00:x}", text)
    return "'" + text if _is_escaped_form(text) else text


def unescape_cell(text: str) -> str:
    """The inverse of `escape_cell`."""
    return text[1:] if text.startswith("'") and _is_escaped_form(text[1:]) else text


def _is_escaped_form(text: str) -> bool:
    # Text that only looks escaped is escaped too, or reading it back would lose its apostrophe.
    bare = text.lstrip("' ")
    return bare.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(bare)
