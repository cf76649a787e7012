"""What the benchmarks share: data, stored results, timing, and Markdown."""

import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "benchmarks" / "results"
DOCS = ROOT / "docs"


class MissingData(FileNotFoundError):
    """A data set is not under EIGENLENS_DATA."""


def data_path(*parts: str) -> Path:
    """An existing file or folder under the folder that EIGENLENS_DATA names."""
    folder = os.environ.get("EIGENLENS_DATA")
    if not folder:
        raise MissingData("Set EIGENLENS_DATA to the folder that holds the data sets.")
    path = Path(folder, *parts)
    if not path.exists():
        raise MissingData(f"{path} does not exist.")
    return path


def load_arrays(name: str) -> dict[str, np.ndarray]:
    """Every array of ``arrays/NAME.npz``."""
    with np.load(data_path("arrays", f"{name}.npz")) as arrays:
        return dict(arrays)


class Store:
    """Result cells, one JSON file each, so that a stopped run loses one cell at most.

    A key is a tuple of strings and numbers. ``fresh`` first deletes every cell of this store.
    """

    def __init__(self, name: str, *, fresh: bool = False, root: Path | None = None) -> None:
        self.folder = (root or RESULTS) / name
        if fresh and self.folder.exists():
            shutil.rmtree(self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def get(self, key: tuple[Any, ...]) -> Any:
        """The stored value, or None."""
        path = self._path(key)
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None

    def put(self, key: tuple[Any, ...], value: Any) -> None:
        """Store a JSON value, which may hold NumPy numbers and arrays, all or nothing."""
        text = json.dumps(value, default=lambda array: array.tolist())
        unfinished = self.folder / f"{os.getpid()}.part"
        unfinished.write_text(text, encoding="utf-8")
        unfinished.replace(self._path(key))

    def cell(self, key: tuple[Any, ...], compute: Callable[[], Any]) -> Any:
        """The stored value; ``compute()`` supplies it the first time."""
        if self.get(key) is None:
            self.put(key, compute())
        return self.get(key)

    def _path(self, key: tuple[Any, ...]) -> Path:
        return self.folder / (",".join(quote(str(part), safe="") for part in key) + ".json")


def stopwatch(function: Callable[[], Any]) -> tuple[Any, float]:
    """The result of one call, and its wall-clock seconds."""
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def best_times(calls: Mapping[str, Callable[[], Any]], *, repeats: int = 3) -> dict[str, float]:
    """Each call's fastest seconds, after a warm-up. They take turns, so drift hits all alike."""
    rounds = [
        {name: stopwatch(call)[1] for name, call in calls.items()} for _ in range(repeats + 1)
    ]
    return {name: min(seconds[name] for seconds in rounds[1:]) for name in calls}


@dataclass(frozen=True)
class Process:
    """A finished command, with its wall-clock time and peak resident memory."""

    stdout: str
    seconds: float
    peak_bytes: int


# A child's reported peak starts at its parent's, so a tiny process does the starting.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[2:])
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
with open(sys.argv[1], "w") as report:
    print(seconds, peak * (1 if sys.platform == "darwin" else 1024), file=report)
sys.exit(status)
"""


def run_process(command: Sequence[Any], *, env: Mapping[str, str] | None = None) -> Process:
    """Run a command from the repository root (Linux or macOS); ``env`` adds variables."""
    words = [str(word) for word in command]
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report")
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, report, *words],
            capture_output=True,
            text=True,
            cwd=ROOT,
            env={**os.environ, **(env or {})},
        )
        if done.returncode:
            raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr}")
        seconds, peak = report.read_text().split()
    return Process(done.stdout, float(seconds), int(peak))


def eigenlens_command(*arguments: Any) -> list[Any]:
    """The command line of the ``eigenlens`` that is installed beside this Python."""
    return [shutil.which("eigenlens", path=Path(sys.executable).parent) or "eigenlens", *arguments]


def hardware() -> str:
    """This machine in one line, such as '2 AMD EPYC cores with AVX2, Linux, Python 3.11'."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    flags = facts.get("flags", "").split()
    vectors = " with AVX-512" if "avx512f" in flags else " with AVX2" if "avx2" in flags else ""
    model = facts.get("model name", platform.machine())
    python = "{}.{}".format(*sys.version_info)
    return f"{os.cpu_count()} {model} cores{vectors}, {platform.system()}, Python {python}"


def mean_and_spread(values: Sequence[float], *, digits: int = 2) -> str:
    """'79.05 ± 1.20', with the sample standard deviation; one value stands alone."""
    mean = f"{statistics.fmean(values):.{digits}f}"
    return mean if len(values) == 1 else f"{mean} ± {statistics.stdev(values):.{digits}f}"


def markdown_table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """A Markdown table, without a final newline."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def update_page(page: Path, sections: Mapping[str, str]) -> None:
    """Replace what lies between ``<!-- NAME -->`` and ``<!-- /NAME -->``, for each name."""
    text = page.read_text(encoding="utf-8")
    for name, body in sections.items():
        opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
        start, stop = text.index(opening) + len(opening), text.index(closing)
        text = f"{text[:start]}\n\n{body}\n\n{text[stop:]}"
    page.write_text(text, encoding="utf-8")
