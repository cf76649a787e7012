import errno
import io
import os
import shutil
import sys
from itertools import repeat
from pathlib import Path

import numpy as np
import pytest
from pictures import KINDS, mosaic, textures, write_classes
from PIL import Image

import eigenlens
from eigenlens.workflows import verdicts


def test_rows_agree_with_the_library_and_keep_the_paths_as_given(cli, model_file, own_photos):
    rows = cli("predict", model_file, "photos/test", "--probabilities").rows
    columns = ["path", "label", "confidence", "unfamiliar", "error"]
    assert list(rows[0]) == [*columns, *(f"p_{kind}" for kind in KINDS), "novelty"]
    paths, labels = eigenlens.find_images("photos/test")
    assert [(row["path"], row["label"]) for row in rows] == list(zip(paths, labels, strict=True))
    proba = eigenlens.load(model_file).predict_proba(paths)
    shown = np.array([[float(row[f"p_{kind}"]) for kind in KINDS] for row in rows])
    np.testing.assert_allclose(shown, proba, atol=1e-4)
    assert [float(row["confidence"]) for row in rows] == shown.max(axis=1).tolist()


def test_an_unreadable_image_keeps_its_row(cli, model_file, own_photos):
    (own_photos / "test/dots/bad.png").write_text("no picture")
    outcome = cli("predict", model_file, own_photos / "test", "-p", "-q", status=3)
    assert "bad.png" in outcome.err
    assert len(outcome.rows) == 13
    assert [name for name, cell in outcome.rows[0].items() if cell] == ["path", "error"]
    result = cli(
        "predict", model_file, own_photos / "test", "-p", "--json", "-o", "o.csv", status=3
    )
    assert (result.json["n_images"], result.json["n_unreadable"]) == (13, 1)
    assert result.json["predictions"][0]["label"] is None
    assert len(eigenlens.find_images("o.csv")[0]) == 12
    assert len(cli("predict", model_file, "o.csv", status=3).rows) == 13


def test_strange_and_oversized_images_are_pointed_out(cli, model_file, photos):
    Image.new("RGB", (32, 32), "red").save("red.png")
    outcome = cli("predict", model_file, "red.png", photos / "train/dots/dots_0.png")
    assert [row["unfamiliar"] for row in outcome.rows] == ["true", "false"]
    assert "eigenlens map" not in outcome.err
    Image.fromarray(mosaic([KINDS] * 4)).save("scene.png")
    assert "eigenlens map" in cli("predict", model_file, "scene.png").err


def test_rows_come_before_the_paths_run_out(model_file, photos, monkeypatch):
    monkeypatch.setattr(verdicts, "_LISTED_AHEAD", 4)
    path = str(photos / "test/dots/dots_0.png")
    model = eigenlens.load(model_file).set_params(n_jobs=1)

    def stop(rows):
        raise InterruptedError({(row.path, row.label) for row in rows})

    with pytest.raises(InterruptedError) as stopped:
        eigenlens.predict(model, repeat(path), on_rows=stop)
    assert stopped.value.args == ({(path, "dots")},)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no such names")
def test_labels_stay_text(cli, tmp_path):
    names = ["=1+1", "-1", "[red]\x1b[2J<b>"]
    write_classes(tmp_path / "odd", 3, names=names)
    trained = cli("train", "odd", "-o", "m", "--recipe", "texture")
    shown = trained.err + cli("evaluate", "m", "odd").out + cli("inspect", "m").out
    assert shown.count(r"[red]\x1b[2J<b>") == 3
    assert "\x1b" not in shown
    assert {row["label"] for row in cli("predict", "m", "odd").rows} == {"'=1+1", *names[1:]}
    result = cli("predict", "m", "odd", "-o", "out.csv", "--json").json
    assert {row["label"] for row in result["predictions"]} == set(names)
    assert set(eigenlens.find_images("out.csv")[1]) == set(names)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")
def test_a_name_that_is_not_text_is_spelt_out(cli, model_file, photos):
    shutil.copy(photos / "test/dots/dots_0.png", os.fsdecode(b"caf\xe9.png"))
    cli("predict", model_file, ".", "-o", "out.csv")
    assert rb"./caf\xe9.png,dots," in Path("out.csv").read_bytes()


@pytest.mark.parametrize(
    ("failure", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "Disk full"), 1)]
)
def test_a_failure_leaves_the_earlier_csv(cli, model_file, photos, monkeypatch, failure, status):
    assess = eigenlens.ImageClassifier.assess

    def fail_midway(model, X, **options):
        yield next(assess(model, X))
        raise failure

    monkeypatch.setattr(eigenlens.ImageClassifier, "assess", fail_midway)
    Path("out.csv").write_text("earlier")
    cli("predict", model_file, photos, "-o", "out.csv", status=status)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"out.csv": "earlier"}


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_only_rows_may_be_sent_to_stdout_by_name(cli, refusal, model_file, photos, name):
    assert len(cli("predict", model_file, photos / "test", "-o", name).rows) == 12
    assert "file of its own" in refusal("train", photos, "-o", name)
    assert not list(Path().iterdir())


def test_mistakes_are_refused(refusal, model_file, own_photos):
    Path("empty").mkdir()
    eigenlens.save(eigenlens.QPCANet(n_filters=2).fit(textures(1)[0]), "network.model")
    image = own_photos / "test/dots/dots_0.png"
    assert "no images in empty" in refusal("predict", model_file, "empty")
    assert "abacus" in refusal("predict", model_file, own_photos, "--device", "abacus")
    assert "absent" in refusal("predict", model_file, own_photos, "absent")
    assert "not an eigenlens model" in refusal("predict", image, own_photos)
    assert "holds a QPCANet" in refusal("predict", "network.model", own_photos)
    assert "would overwrite" in refusal("predict", model_file, own_photos, "-o", image)
    assert "would overwrite" in refusal("predict", model_file, own_photos, "-o", model_file)
    assert "is an image" in refusal("predict", model_file, "photos/train", "-o", image)


def test_stdin_may_have_windows_line_ends_blank_lines_or_nothing(
    cli, refusal, model_file, own_photos, monkeypatch
):
    def feed(text):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))

    paths = ["photos/test/dots/dots_0.png", "photos/test/noise/noise_0.png"]
    feed(f"\ufeff{paths[0]}\r\n\r\na_mask.png\n{paths[1]}")
    result = cli("predict", model_file, "-", "--json", "--exclude", "*_mask.png").json
    assert result == cli("predict", model_file, *paths, "--json").json
    feed("")
    assert cli("predict", model_file, "-").out == "path,label,confidence,unfamiliar,error,novelty\n"
    assert "not both" in refusal("predict", model_file, "-", paths[0])


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_an_early_error_prints_no_header(cli, model_file, photos, monkeypatch, flags):
    def fail(model, X, **options):
        raise eigenlens.InputError("No.")
        yield

    monkeypatch.setattr(eigenlens.ImageClassifier, "assess", fail)
    assert cli("predict", model_file, photos, *flags, status=1).out == ""


def test_a_drifted_batch_is_told_even_when_quiet(cli, model_file, photos):
    Path("dots").mkdir()
    for number in range(20):
        Image.new("RGB", (32, 32), (250, 10 * number, 0)).save(f"dots/{number}.png")
    for command in ("predict", "evaluate"):
        outcome = cli(command, model_file, "dots", "--json", "-q")
        assert [caution["kind"] for caution in outcome.json["cautions"]] == ["shift"]
        assert outcome.err.count("have drifted") == 1
        outcome = cli(command, model_file, photos / "test", "--json", "-q")
        assert (outcome.json["cautions"], outcome.err) == ([], "")
    assert all(float(row["novelty"]) > 1 for row in cli("predict", model_file, "dots").rows)
