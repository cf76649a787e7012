"""Networks, compressions and heads, ours or another library's, joined and saved."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from synthetic_images import blotches, textures

import eigenlens
from eigenlens import (
    ImageClassifier,
    InputError,
    KernelRidgeClassifier,
    LinearSVMClassifier,
    PCANet,
    QPCANet,
    TransformForestClassifier,
    load,
    save,
)
from eigenlens._core.matrix import dense

IMAGES, NUMBERS = textures((10, 10, 10), blurs=(0, 1, 3))
NEW, NEW_NUMBERS = textures((10, 10, 10), seed=1, blurs=(0, 1, 3))
NAMES = np.array(["fine", "medium", "coarse"], object)
LABELS, NEW_LABELS = NAMES[NUMBERS], NAMES[NEW_NUMBERS]
NET = QPCANet(n_filters=7, block_size=12, block_overlap=0.7, sqrt=True)

OURS = {
    "default": {},
    **{recipe: {"recipe": recipe} for recipe in ("texture", "oriented", "object")},
    "recipe, svm": {"recipe": "object", "head": "svm"},
    "recipe, forest": {"recipe": "texture", "compress": 16, "head": "forest", "validate": False},
    "paper": {"features": NET},
    "resized": {"features": NET, "image_size": (20, 24), "bands": [3, 2, 1]},
    "ridge": {"features": NET, "head": "ridge"},
    "nystroem": {"features": NET, "head": KernelRidgeClassifier(max_landmarks=20)},
    "streamed": {"features": NET, "head": LinearSVMClassifier(solver="streamed")},
    "compress": {"features": NET, "compress": 8},
    "compress beyond the images": {"features": NET, "compress": 256, "validate": False},
    "tree": {"features": NET, "compress": 16, "head": "tree"},
    "bare tree": {"features": NET, "head": "tree", "validate": False},
    "forest": {
        "features": NET,
        "compress": 16,
        "head": TransformForestClassifier(n_estimators=3, random_state=0),
    },
}
FOREIGN = {
    "SVC": {"head": SVC()},
    "SVC, one against one": {"head": SVC(decision_function_shape="ovo")},
    "SVC in a pipeline": {"head": make_pipeline(SVC(decision_function_shape="ovo"))},
    "neighbours": {"head": KNeighborsClassifier(3)},
    "logistic": {"head": LogisticRegression()},
    "Bayes": {"head": GaussianNB(var_smoothing=0.1)},
    "labels only": {"head": OutputCodeClassifier(SVC(), code_size=4, random_state=0)},
    "pipeline": {"head": make_pipeline(StandardScaler(), LogisticRegression())},
    "PCA": {"compress": PCA(8, random_state=0)},
    "PCA by variance": {"compress": PCA(0.9)},
    "SVD and neighbours": {
        "compress": TruncatedSVD(8, random_state=0),
        "head": KNeighborsClassifier(3),
    },
}


def assert_sound(model, least=0.8):
    proba = model.predict_proba(NEW)
    assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(model.classes_[proba.argmax(axis=1)], model.predict(NEW))
    assert model.score(NEW, NEW_LABELS) >= least
    assert (
        model.validation_.accuracy >= least - 0.1 if model.validate else model.validation_ is None
    )
    return proba


@pytest.mark.parametrize("name", OURS)
def test_our_parts_work_together_and_are_saved(name, tmp_path):
    model = clone(ImageClassifier(**OURS[name])).fit(IMAGES, LABELS)
    proba = assert_sound(model)
    save(model, tmp_path / "a.model")
    for copy in (load(tmp_path / "a.model"), pickle.loads(pickle.dumps(model))):
        assert_allclose(copy.predict_proba(NEW), proba, atol=1e-6)
        assert copy.classes_.tolist() == model.classes_.tolist()
        assert copy.validation_ == model.validation_
        (a,), (b,) = (m.assess(NEW[:1]) for m in (copy, model))
        assert_allclose(a.remoteness, b.remoteness, atol=1e-6)


@pytest.mark.parametrize("name", FOREIGN)
def test_foreign_parts_work_and_point_to_joblib(name, tmp_path):
    model = ImageClassifier(features=NET, **FOREIGN[name]).fit(IMAGES, LABELS)
    positions = model.head_.predict(dense(model.transform(NEW)))
    assert_array_equal(model.predict(NEW), model.classes_[positions])
    assert_sound(model, least=0.6)
    with pytest.raises(InputError, match="joblib"):
        save(model, tmp_path / "a.model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["SVC", "Bayes", "PCA"])
def test_foreign_parts_take_a_recipes_mixed_features(name):
    assert_sound(ImageClassifier(recipe="object", **FOREIGN[name]).fit(IMAGES, LABELS))


def test_a_foreign_heads_own_threshold_is_respected():
    head = FixedThresholdClassifier(LogisticRegression(), threshold=0.02)
    model = ImageClassifier(features=NET, head=head).fit(IMAGES[:20], NUMBERS[:20])
    new = blotches(30, blur=0.45)
    assert_array_equal(model.predict(new), model.head_.predict(dense(model.transform(new))))


@pytest.mark.parametrize("head", ["svm", "ridge"])
def test_a_compression_may_give_integers(head):
    def rounded(dtype):
        compress = FunctionTransformer(lambda X: np.rint(X).astype(dtype))
        model = ImageClassifier(features=NET, compress=compress, head=head, validate=False)
        return model.fit(IMAGES, LABELS).predict_proba(NEW)

    assert_allclose(rounded(np.int32), rounded(np.float64), atol=1e-3)


def test_the_papers_system_is_its_network_and_its_head():
    model = ImageClassifier(features=NET).fit(IMAGES, LABELS)
    assert not hasattr(NET, "cascades_")
    net = clone(NET).fit(IMAGES)
    assert_array_equal(model.transform(NEW).toarray(), net.transform(NEW).toarray())
    head = LinearSVMClassifier().fit(net.transform(IMAGES), LABELS)
    found = model.head_.decision_function(model.transform(NEW))
    assert_allclose(found, head.decision_function(net.transform(NEW)), atol=1e-2)


@pytest.mark.parametrize("head", ["svm", "ridge"])
def test_block_histograms_are_never_held_dense(head):
    net = PCANet(color="gray", n_filters=(4, 10), patch_size=5, block_size=4)
    model = ImageClassifier(features=net, head=head, n_jobs=1).fit(IMAGES[::5], LABELS[::5])
    images = blotches(100)
    tracemalloc.start()  # after the kernels are compiled
    try:
        list(model.fit(images, np.arange(100) % 2).assess(images[:2]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.5 * 4 * 100 * model.transform(images[:1]).shape[1]


def test_grid_search_reaches_the_network_and_the_head():
    model = ImageClassifier(features=NET, head=LinearSVMClassifier(), validate=False)
    grid = {"features__n_filters": [1, 7], "head__C": [10.0]}
    search = GridSearchCV(model, grid, cv=2, n_jobs=2, error_score="raise").fit(IMAGES, LABELS)
    assert search.best_params_["features__n_filters"] == 7
    assert search.best_estimator_.head_.C == 10
    assert search.score(NEW, NEW_LABELS) >= 0.9


@pytest.mark.parametrize(
    ("head", "quoted"),
    [
        (eigenlens.KernelRidgeClassifier(gamma=1e300), "gamma"),
        (eigenlens.LinearSVMClassifier(C=1e-300), "C must"),
        (eigenlens.TransformTreeClassifier(softness=9), "softness"),
        (eigenlens.TransformForestClassifier(n_estimators=10**11), "n_estimators"),
    ],
)
def test_a_heads_settings_are_refused_before_any_image_is_read(head, quoted):
    with pytest.raises(eigenlens.InputError, match=quoted):
        ImageClassifier(head=head).fit(["missing-a.png", "missing-b.png"], [0, 1])


def test_a_recipe_refuses_a_huge_size_before_any_image_is_read():
    with pytest.raises(eigenlens.InputError, match="4096x4096"):
        ImageClassifier(image_size=4096).fit(["missing-a.png", "missing-b.png"], [0, 1])
