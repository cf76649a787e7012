"""Tell what an existing file is, so that an output replaces only one of its own kind."""

import os
import re
from pathlib import Path
from typing import Literal

from eigenlens._core.formats import has_image_suffix, image_format

Kind = Literal["model", "table", "report", "features", "onnx", "picture"]

# A file that is not recognised may be a damaged output, but only if it is named like one.
_USUAL_SUFFIXES = {
    "model": (".model",),
    "table": (".csv", ".tsv"),
    "report": (".html", ".htm"),
    "features": (".npz",),
    "onnx": (".onnx",),
}
_WORDS = {
    "model": "a model",
    "table": "a table of results",
    "report": "a report",
    "features": "an archive of arrays",
    "onnx": "an ONNX model",
    "picture": "a figure or a map",
    "image": "an image that eigenlens did not make",
    "list": "a list of images",
    "page": "a web page",
    "weights": "another program's weights",
    "other": "a file of another kind",
}
_SAMPLE_BYTES = 2**16
_OUR_TABLE = re.compile(rb"(path|row|scene),.*(confidence|cluster|score)")


def file_kind(path: str | os.PathLike[str]) -> str | None:
    """A `Kind` or another key of ``_WORDS``, by the file's contents; None if it has none."""
    try:
        with Path(path).open("rb") as file:
            head = file.read(_SAMPLE_BYTES)
            file.seek(max(0, file.seek(0, os.SEEK_END) - _SAMPLE_BYTES))
            ends = head + file.read()
    except FileNotFoundError:
        return None
    except OSError:  # locked by the program that shows it
        return "other"
    if not head:
        return None
    if head[4:10] == b'\0\0\0\0{"':
        return "model" if b"eigenlens" in head else "weights"
    if head.startswith(b"PK\x03\x04"):
        return "features" if b".npy" in head[:300] else "other"
    if head[0:3:2] == b"\x08\x12":
        return "onnx"
    if image_format(head) is not None:
        return "picture" if b"eigenlens" in ends or b"Matplotlib" in ends else "image"
    text = head.removeprefix(b"\xef\xbb\xbf")
    if text[:15].lower().lstrip().startswith((b"<!doctype html", b"<html")):
        return "report" if b"eigenlens" in ends else "page"
    if _OUR_TABLE.match(text):
        return "table"
    words = re.split(r'[\s,;|"]+', text[:2000].decode(errors="ignore").lower())
    is_list = any(map(has_image_suffix, words)) or {"label", "class"} & set(words[:10])
    return "list" if is_list else "other"


def objection(path: str | os.PathLike[str], kind: str | None) -> str | None:
    """Why ``path`` may not be replaced by a file of this kind, or None if it may."""
    found = file_kind(path)
    is_named_so = os.fspath(path).lower().endswith(_USUAL_SUFFIXES.get(kind or "", ()))
    if found in (None, kind) or kind is None or (found == "other" and is_named_so):
        return None
    return f"it is {_WORDS[str(found)]}, and this output is {_WORDS[kind]}"
