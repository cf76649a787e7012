"""Every example in the README and the manual runs, page by page, and the manual builds."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import eigenlens
from eigenlens.cli.app import run

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {page.name: EXAMPLE.findall(page.read_text(encoding="utf-8")) for page in PAGES}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    grains = {"forest": 16, "harbour": 8, "meadow": 4}
    folders = {
        f"photos/{split}/{name}": grains[name] for split in ("train", "test") for name in grains
    }
    for folder, grain in {**folders, "new": 8}.items():
        (tmp_path / folder).mkdir(parents=True)
        for number in range(8):
            coarse = Image.fromarray(rng.integers(0, 256, (grain, grain, 3), dtype=np.uint8))
            coarse.resize((40, 40)).save(tmp_path / folder / f"{number}.jpg")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in EXAMPLES if EXAMPLES[page]])
@pytest.mark.usefixtures("workspace")
def test_the_examples_run(page):
    names = {}
    for language, text in EXAMPLES[page]:
        for use, extra in ("import Client", "distributed"), ("eigenlens export", "onnxruntime"):
            if use in text:
                pytest.importorskip(extra)
        if language == "python":
            exec(compile(text, page, "exec"), names)
            continue
        commands = re.findall(r"^\$ (.*)", text.replace("\\\n", " "), re.MULTILINE)
        assert commands, text
        for command in commands:
            program, *arguments = shlex.split(command, comments=True)
            assert program == "eigenlens"
            assert not run(arguments), command


def test_the_manual_builds_without_warnings_and_names_all_that_is_public(tmp_path):
    command = [sys.executable, "-m", "sphinx", "-W", "--keep-going", "-q", ROOT / "docs", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    reference = (tmp_path / "api.html").read_text(encoding="utf-8")
    assert [name for name in eigenlens.__all__ if f'id="eigenlens.{name}"' not in reference] == []
