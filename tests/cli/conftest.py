import csv
import io
import json
import shutil
from typing import NamedTuple

import pytest
from pictures import write_classes

import eigenlens
from eigenlens.cli.app import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in a scratch folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def call(*words, status=0):
        outcome = Outcome(run([str(word) for word in words]), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return call


@pytest.fixture
def refusal(cli):
    """Runs a command that must fail, and returns its one line of error."""

    def call(*words):
        outcome = cli(*words, "--quiet", status=1)
        assert outcome.err.startswith("Error: ")
        assert outcome.err.count("\n") == 1
        return outcome.err

    return call


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    write_classes(root / "train", 8)
    write_classes(root / "test", 4, seed=1)
    return root


@pytest.fixture
def own_photos(photos, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(photos, tmp_path / "photos")


@pytest.fixture(scope="session")
def model_file(photos, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "photos.model"
    model = eigenlens.ImageClassifier(recipe="texture").fit(*eigenlens.find_images(photos))
    eigenlens.save(model, path)
    return path
