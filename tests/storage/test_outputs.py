import csv
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from eigenlens import InputError, load, save
from eigenlens.storage.atomic import atomic_path
from eigenlens.storage.outputs import check_outputs, csv_output

MODEL = Path(__file__).parents[1] / "fixtures/svm.model"


def write_table(path, name="a.jpg"):
    with csv_output(path, ("path", "label", "confidence")) as write:
        write([(name, "cat", 0.5)])


@pytest.fixture
def files(tmp_path):
    """One file of each kind, under names that do not tell which."""
    paths = {kind: tmp_path / kind for kind in ("model", "table", "report", "features", "picture")}
    paths |= {kind: tmp_path / f"{kind}.csv" for kind in ("list", "ids", "photo")}
    paths["notes"] = tmp_path / "notes.txt"
    paths["model"].write_bytes(MODEL.read_bytes())
    write_table(paths["table"])
    paths["report"].write_text("<!DOCTYPE html><title>eigenlens</title>")
    with paths["features"].open("wb") as file:
        np.savez(file, features=np.eye(2))
    (software := PngImagePlugin.PngInfo()).add_text("Software", "eigenlens")
    Image.new("L", (4, 4)).save(paths["picture"], "PNG", pnginfo=software)
    Image.new("L", (4, 4)).save(paths["photo"], "PNG")
    paths["list"].write_text("a.jpg,cat\n")
    paths["ids"].write_text("id,label\n1,cat\n")
    paths["notes"].write_text("Buy milk.")
    return paths


@pytest.mark.parametrize("kind", ["model", "table", "report", "features", "picture", "onnx"])
def test_only_a_file_of_the_same_kind_is_replaced(files, kind):
    for other, path in files.items():
        if other == kind:
            check_outputs({kind: path}, [])
        else:
            with pytest.raises(InputError, match="Will not replace"):
                check_outputs({kind: path}, [])


def test_saving_over_a_list_keeps_both(files):
    with pytest.raises(InputError, match=r"it is a list .* The result is in .*list-2\.csv"):
        save(load(MODEL), files["list"])
    assert files["list"].read_text() == "a.jpg,cat\n"
    assert load(files["list"].with_name("list-2.csv")).classes_.size


def test_a_result_is_kept_when_its_file_is_open_elsewhere(files, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(InputError, match=r"open in another program.*table-2\.$"):
        write_table(files["table"], "new.jpg")
    assert "a.jpg" in files["table"].read_text()
    assert "new.jpg" in files["table"].with_name("table-2").read_text()


def test_writing_by_path(tmp_path):
    with atomic_path(tmp_path / "map.png") as draft:
        Image.new("L", (4, 4)).save(draft)  # which goes by the suffix
        assert not (tmp_path / "map.png").exists()
    assert [path.name for path in tmp_path.iterdir()] == ["map.png"]


@pytest.mark.parametrize(
    ("name", "start", "cell"),
    [
        ("a.jpg", b"path", "a.jpg"),
        ("caf\u00e9.jpg", b"\xef\xbb\xbfp", "caf\u00e9.jpg"),
        ("caf\udce9.jpg", b"path", r"caf\xe9.jpg"),
    ],
)
def test_a_table_is_valid_utf8_that_excel_recognises(tmp_path, name, start, cell):
    for _ in range(2):
        write_table(path := tmp_path / "out.csv", name)
    assert path.read_bytes().startswith(start)
    assert next(csv.DictReader(path.read_text("utf-8-sig").splitlines()))["path"] == cell
