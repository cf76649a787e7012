"""What the commands do, called from Python."""

import io
import json
import re
import shutil
import sys

import numpy as np
import pytest
from pictures import KINDS, textures, write_classes
from PIL import Image
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import eigenlens
from eigenlens import (
    ImageClassifier,
    InputError,
    audit_training,
    describe,
    evaluate,
    export_features,
    predict,
    show_progress,
)

MARKUP = "<b>&"
TRAINING = textures(12)[0], np.repeat(["dots", "noise", MARKUP], 12)
TEST = textures(6, seed=1)[0], np.repeat(["dots", "noise", MARKUP], 6)


@pytest.fixture(scope="module")
def model():
    return ImageClassifier(recipe="texture").fit(*TRAINING)


def kinds(result):
    return [caution.kind for caution in result.cautions]


@pytest.mark.parametrize("form", [np.asarray, list, iter, lambda x: [*map(Image.fromarray, x)]])
def test_images_come_in_any_form_and_clean_ones_raise_no_caution(model, form):
    result = evaluate(model, form(TEST[0]), TEST[1])
    assert (result.accuracy, len(result), result.cautions) == (1, 18, [])
    verdicts = predict(model, form(TEST[0]))
    assert [row.label for row in verdicts.rows] == TEST[1].tolist()
    assert (verdicts.rows[3].path, verdicts.cautions) == ("image 3", [])


def test_training_images_are_not_scored_unless_there_are_no_others(model):
    images = np.concatenate([TRAINING[0][:2], TEST[0]])
    result = evaluate(model, images, ["noise", "noise", *TEST[1]])
    assert (result.accuracy, len(result), kinds(result)) == (1, 18, ["in_training"])
    assert result.in_training == ["image 0", "image 1"]
    result = evaluate(model, *TRAINING)
    assert (len(result), kinds(result)) == (36, ["in_training"])
    assert result.as_json()["accuracy_on_new"] is None


def test_a_drift_reaches_the_results_and_the_report(model, tmp_path):
    blocks = TEST[0][:, :4, :4].repeat(8, axis=1).repeat(8, axis=2)
    result = evaluate(model, blocks, TEST[1])
    assert kinds(result) == kinds(predict(model, blocks)) == ["shift"]
    result.write_report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "have drifted" in page
    assert page.count("data:image/jpeg") == len(result.mistakes) > 0


def test_results_show_themselves_and_keep_text_as_text(model):
    results = evaluate(model, *TEST), predict(model, TEST[0]), describe(model)
    for result in results:
        assert MARKUP in repr(result)
        assert "&lt;b&gt;&amp;" in result._repr_html_()
        assert MARKUP not in result._repr_html_()
        assert json.loads(json.dumps(result.as_json()))["cautions"] == []
    assert "accuracy 100.0%" in audit_training(model, TRAINING[0])._repr_html_()


def test_a_description_is_json_whatever_the_model_holds():
    flatten = FunctionTransformer(lambda images: images.reshape(len(images), -1)[:, :50])
    head = make_pipeline(SimpleImputer(), LogisticRegression(C=np.float32(2), max_iter=1000))
    model = ImageClassifier(features=flatten, head=head, validate=False).fit(*TEST)
    facts = json.loads(json.dumps(describe(model).as_json(), allow_nan=False))
    assert facts["head_settings"]["logisticregression__C"] == 2


def test_the_report_holds_no_absolute_path(tmp_path):
    root = write_classes(tmp_path / "secret" / "train", 6).parent
    write_classes(root / "test", 2, seed=1, names=KINDS[::-1])
    shutil.copy(root / "train/dots/dots_0.png", root / "train/noise/copy.png")
    shutil.copy(root / "train/dots/dots_1.png", root / "test/dots/seen.png")
    (root / "train/dots/bad.png").write_text("no picture")
    Image.fromarray(np.full((32, 32), 7, np.float32)).save(root / "test/dots/deep.tif")
    paths, labels = eigenlens.find_images(root / "train")
    model = ImageClassifier(recipe="texture").fit(paths, labels, skip_unreadable=True)
    test = evaluate(model, *eigenlens.find_images(root / "test"))
    audit_training(model, paths).write_report(root / "a.html", test=test, title=str(root / "m"))
    page = re.sub('"data:[^"]*', "", (root / "a.html").read_text(encoding="utf-8"))
    for name in ("noise/copy.png", "dots/seen.png", "dots/bad.png", "dots/deep.tif"):
        assert name in page
    assert "secret" not in page


def test_features_of_arrays_are_exported(model, tmp_path):
    images = [*TEST[0][:2], np.zeros((32, 32, 2), np.uint8), TEST[0][2]]
    result = export_features(model, images, tmp_path / "f.npz")
    assert [image.path for image in result.skipped] == ["image 2"]
    with np.load(tmp_path / "f.npz") as arrays:
        assert arrays["paths"].tolist() == ["image 0", "image 1", "image 3"]
        np.testing.assert_allclose(arrays["features"], model.transform(TEST[0][:3]), atol=1e-5)


def test_mistakes_are_named(model, tmp_path):
    eigenlens.save(model, tmp_path / "m")
    for words, function, *arguments in [
        ("18 samples but 17 labels", evaluate, model, TEST[0], TEST[1][1:]),
        (r"groups has shape \(2,\)", evaluate, model, *TEST, [1, 2]),
        ("eigenlens.load", evaluate, "photos.model", *TEST),
        ("fit first", predict, ImageClassifier(), TEST[0]),
        ("Will not replace", export_features, model, TEST[0], tmp_path / "m"),
        ("Will not replace", evaluate(model, *TEST).write_report, tmp_path / "m"),
        ("36 images, not 18", audit_training, model, TEST[0]),
        ("loaded model", audit_training, eigenlens.load(tmp_path / "m"), TRAINING[0]),
    ]:
        with pytest.raises(InputError, match=words):
            function(*arguments)


def test_progress_shows_on_a_terminal_only(model, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    for is_terminal in (True, False):
        monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
        stream.isatty = lambda answer=is_terminal: answer
        with show_progress():
            model.predict(TEST[0])
        assert ("Classifying" in stream.getvalue()) == is_terminal == bool(stream.getvalue())


def test_progress_shows_in_a_notebook_and_is_removed(model, monkeypatch):
    shown = []
    handle = type("Handle", (), {"update": lambda self, data, raw: shown.append(data)})()
    display = type(sys)("IPython.display")
    display.display = lambda data, raw, display_id: shown.append(data) or handle
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    monkeypatch.setattr("builtins.get_ipython", type("ZMQInteractiveShell", (), {}), raising=False)
    with show_progress():
        model.predict(TEST[0])
    assert shown[0]["text/html"] == 'Classifying <progress value="0" max="18"></progress> 0 of 18'
    assert shown[-1] == {"text/html": ""}
