"""Exported files under ONNX Runtime, against the models that they came from."""

import json
import subprocess
import sys

import numpy as np
import pytest
from model_kinds import FIXTURES
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer
from synthetic_images import blotches, textures

import eigenlens
from eigenlens import AnomalyDetector, ImageClassifier, InputError, PCANet, QPCANet, export_onnx
from eigenlens.features import tensors
from eigenlens.features.color import ColorHistogram
from eigenlens.features.planes import as_planes
from eigenlens.heads import compact
from eigenlens.heads.svm import LinearSVMClassifier
from eigenlens.images.preprocess import Preprocessor, Sizing, resize_all
from eigenlens.models.recipes import INGREDIENTS, Images

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
graphs = pytest.importorskip("eigenlens.storage.onnx.graph")
inputs = pytest.importorskip("eigenlens.storage.onnx.images")

IMAGES, LABELS = textures(shape=(24, 24))
NAMES = np.array(["café", "007", 'a "b"'])[LABELS]


def exported(model, tmp_path):
    export_onnx(model, tmp_path / "m.onnx")
    return onnxruntime.InferenceSession(tmp_path / "m.onnx")


def recorded(graph, values):
    """A function from images to some of a graph's values."""
    outputs = {f"out{number}": (value, None) for number, value in enumerate(values)}
    session = onnxruntime.InferenceSession(graph.serialised(outputs, {}))
    return lambda images: session.run(None, {"images": images})


def check_answers(session, model, images):
    proba, novelty, predicted = session.run(None, {"images": images})
    expected = np.concatenate([part.remoteness for part in model.assess(images)])
    np.testing.assert_allclose(proba, model.predict_proba(images), atol=0.02)
    np.testing.assert_allclose(novelty, expected, rtol=0.01)
    assert model.classes_[predicted].tolist() == model.predict(images).tolist()


def test_the_file_has_the_documented_interface_and_takes_any_size(tmp_path):
    model = ImageClassifier(recipe="object").fit(IMAGES, NAMES)
    session = exported(model, tmp_path)
    (images,) = session.get_inputs()
    assert (images.name, images.type) == ("images", "tensor(uint8)")
    assert images.shape == ["n", "height", "width", 3]
    assert [own.name for own in session.get_outputs()] == ["probabilities", "novelty", "predicted"]
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert classes == model.classes_.tolist()
    file = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(file, full_check=True)
    assert [opset.domain for opset in file.opset_import] == [""]
    for shape in [(24, 24), (9, 200), (301, 255)]:
        check_answers(session, model, textures((1, 1, 1), shape, seed=1)[0])


@pytest.mark.parametrize("shape", [(1, 1), (32, 17), (40, 40), (47, 200), (163, 161), (401, 33)])
def test_reading_and_resizing_give_the_same_levels(shape):
    preprocessor = Preprocessor(3, min_side=20)
    sizings = [Sizing(side=16, least=8), Sizing(side=32), Sizing(shape=(32, 32)), Sizing(side=64)]
    graph, images = graphs.Graph(), blotches(2, shape, blur=0) ^ 128  # overshoots 0 and 255
    found = recorded(graph, inputs.Images(graph, preprocessor).at_sizes(sizings))(images)
    expected = resize_all(preprocessor.read_all(preprocessor.source(images)), sizings)
    for ours, theirs in zip(map(as_planes, expected), found, strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1)
        assert np.mean(theirs != ours) < 0.005


@pytest.mark.parametrize("n_channels", [1, 3, 5])
@pytest.mark.parametrize("name", INGREDIENTS)
def test_every_ingredient_gives_the_same_features(name, n_channels):
    shape = INGREDIENTS[name].sizing(Images((44, 52), False, n_channels == 1)).shape_for((44, 52))
    images = blotches(3, shape, n_channels)
    images[:, :9, :12] = 250  # flat regions must not get their bits from rounding
    extractor, graph = INGREDIENTS[name].make(n_channels, min(shape)).fit(images), graphs.Graph()
    planes = inputs.Images(graph, Preprocessor(n_channels)).planes
    found = recorded(graph, tensors.segments(graph, extractor, planes))(images)
    for ours, theirs in zip(extractor.extract(list(images)).segments, found, strict=True):
        assert np.abs(ours.to_array() - theirs).sum() <= 2e-3 * np.abs(theirs).sum()


@pytest.mark.parametrize(
    "settings",
    [
        {"features": QPCANet(n_filters=(2, 4), principal_axes=True), "image_size": (20, 26)},
        {"features": QPCANet(n_filters=9, patch_size=4, pooling="pyramid", block_size=12)},
        {"features": PCANet(n_filters=(2, 4), patch_mean="joint", n_scales=2), "compress": 4},
        {"features": PCANet(n_filters=4), "head": LinearSVMClassifier(multi_class="ovo")},
        {"features": QPCANet(n_filters=(2, 3), pooling="image", symmetric=True), "bands": (2,)},
    ],
)
def test_the_papers_networks(settings, tmp_path):
    model = ImageClassifier(**settings).fit(IMAGES, LABELS)
    check_answers(exported(model, tmp_path), model, textures((2, 2, 2), (24, 24), seed=1)[0])


def test_a_model_of_many_images_takes_its_prototypes_along(tmp_path, monkeypatch):
    monkeypatch.setattr(compact, "_EXACT_SAMPLES", 10)
    model = ImageClassifier(recipe="texture").fit(IMAGES, LABELS)
    assert model.head_.prototypes_.shape[1] >= 3
    check_answers(exported(model, tmp_path), model, textures((2, 2, 2), (24, 24), seed=1)[0])


def test_a_model_of_deep_data_takes_floats_in_its_own_units(tmp_path):
    deep = textures(shape=(24, 24), channels=4)[0] * np.float32(13.1) - 900
    model = ImageClassifier(recipe="texture").fit(deep, LABELS)
    check_answers(exported(model, tmp_path), model, deep[::4, 2:])


def test_a_model_of_grey_pictures_saved_as_rgb_takes_both(tmp_path):
    model = ImageClassifier(recipe="color").fit(IMAGES[..., [0, 0, 0]], LABELS)
    session = exported(model, tmp_path)
    for images in (IMAGES[::4], IMAGES[::4, ..., :1]):
        check_answers(session, model, images)


def test_the_operating_point_decides(tmp_path):
    images, labels = textures((20, 20), blurs=(1.0, 1.05))
    model = ImageClassifier(recipe="color", operating_point=(1, 0.95)).fit(images, labels)
    session, new = exported(model, tmp_path), textures((20, 20), seed=1, blurs=(1.0, 1.05))[0]
    assert (model.predict(new) != model.predict_proba(new).argmax(axis=1)).any()
    check_answers(session, model, new)
    point = json.loads(session.get_modelmeta().custom_metadata_map["operating_point"])
    assert point == {"classes": [1], "threshold": model.operating_point_.threshold}


@pytest.mark.parametrize(("layout", "n_channels"), [("aligned", 1), ("free", 3)])
def test_a_detector_gives_its_scores_and_maps(layout, n_channels, tmp_path):
    parts = blotches(24, (128, 160), n_channels) // 8 + 40
    parts[:, 30:90, 50:120] += 120
    detector = AnomalyDetector(layout=layout, image_size=(128, 160)).fit(parts[:20])
    assert detector.registration_.across is not None
    moves = [(0, 0), (5, -6), (-5, 3), (0, 7)]
    images = np.array([np.roll(*pair, (0, 1)) for pair in zip(parts[20:], moves, strict=True)])
    images[2:, 50:58, 70:78] = 0
    session = exported(detector, tmp_path)
    for own in (images, images.repeat(3, 1).repeat(2, 2)[:, 1:]):
        scores, maps, is_anomaly = session.run(None, {"images": own})
        np.testing.assert_allclose(scores, -detector.score_samples(own), atol=0.1, rtol=1e-3)
        np.testing.assert_allclose(maps, detector.anomaly_map(own), atol=0.1, rtol=1e-3)
        assert is_anomaly.tolist() == (detector.predict(own) == -1).tolist()


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"head": "ridge"}, r"head \(KernelRidgeClassifier"),
        ({"head": "tree"}, r"head \(TransformTreeClassifier"),
        ({"compress": PCA(3)}, r"compression \(PCA"),
        ({"recipe": None, "features": FunctionTransformer()}, r"features \(FunctionTransformer"),
    ],
)
def test_what_has_no_description_is_refused_by_name(settings, name, tmp_path):
    model = ImageClassifier(**{"recipe": "color", **settings}).fit(IMAGES, LABELS)
    with pytest.raises(InputError, match=name):
        export_onnx(model, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_format_1_model_does_not_pass_its_training_features_on(tmp_path):
    with pytest.raises(InputError, match="holds training images' features"):
        export_onnx(eigenlens.load(FIXTURES / "paper.model"), tmp_path / "m.onnx")


def test_an_export_that_fails_its_check_leaves_the_earlier_file(tmp_path, monkeypatch):
    def too_bright(ops, extractor, planes):
        return tensors._color_histogram(ops, extractor, planes + 5)

    (tmp_path / "m.onnx").write_bytes(b"earlier")
    monkeypatch.setitem(tensors.DESCRIPTIONS, ColorHistogram, too_bright)
    with pytest.raises(InputError, match="differs from the model"):
        export_onnx(ImageClassifier(recipe="color").fit(IMAGES, LABELS), tmp_path / "m.onnx")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_the_command_needs_no_pytorch_and_never_replaces_the_model(tmp_path):
    eigenlens.save(ImageClassifier(recipe="color").fit(IMAGES, NAMES), tmp_path / "m.model")
    script = """
import sys
from eigenlens.cli.app import run
assert run(["export", "m.model", "-o", "m.model"]) == 1
assert run(["export", "m.model", "-o", "m.onnx", "--json"]) == 0
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["n_bytes"] == (tmp_path / "m.onnx").stat().st_size
