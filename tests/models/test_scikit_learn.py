"""The image estimators behave as scikit-learn's own, and take its transformers as extractors."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks
from synthetic_images import blotches, textures, tints
from threadpoolctl import threadpool_info, threadpool_limits

from eigenlens import (
    ImageClassifier,
    ImageFeatures,
    InputError,
    KernelRidgeClassifier,
    PCANet,
    QPCANet,
    load,
    save,
)
from eigenlens._core.matrix import dense
from eigenlens.features.color import ColorHistogram

IMAGES, LABELS = textures()
NET = QPCANet(n_filters=4, pooling="image", sqrt=True)
# The others fit on rows of numbers, which are not images.
CHECKS = [
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_valid_tag_types",
    "check_mixin_order",
    "check_no_attributes_set_in_init",
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_parameters_default_constructible",
    "check_get_params_invariance",
    "check_set_params",
    "check_estimators_unfitted",
]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("kind", [ImageClassifier, ImageFeatures, QPCANet, PCANet])
def test_the_checks_that_need_no_rows(kind, check):
    getattr(estimator_checks, check)(kind.__name__, kind())


def mean_colours(images):
    return images.mean(axis=(1, 2))


def test_a_list_may_hold_a_transformer():
    grey = PCANet(color="gray", n_filters=4, pooling="image")
    model = ImageClassifier(
        features=[grey, FunctionTransformer(mean_colours)], sensitive_to="color"
    )
    model.fit(*tints(10))
    assert model.score(*tints(10, seed=1)) >= 0.9


def test_a_list_is_weighed_by_what_helps():
    noise = FunctionTransformer(
        lambda images: np.sin(1e3 * images.reshape(len(images), -1)[:, :60])
    )
    model = ImageClassifier(features=[noise, NET], sensitive_to="all")
    images, labels = textures((30, 30, 30), blurs=(0.6, 0.9, 1.3))
    variances = dense(model.fit(images, labels).transform(images)).var(axis=0)
    assert variances[:60].sum() < 0.3 * variances.sum()


def test_a_list_of_our_extractors_is_saved(tmp_path):
    model = ImageClassifier(features=[NET, ColorHistogram()]).fit(IMAGES, LABELS)
    save(model, tmp_path / "a.model")
    assert_allclose(
        load(tmp_path / "a.model").predict_proba(IMAGES), model.predict_proba(IMAGES), atol=1e-6
    )


def test_a_transformer_of_rows_is_told_to_flatten():
    with pytest.raises(InputError, match=r"PCA .*\(24, 16, 16, 3\).*flattens"):
        ImageClassifier(features=PCA(2)).fit(IMAGES, LABELS)


def test_image_features_need_no_labels_and_are_saved(tmp_path):
    extractor = ImageFeatures()
    rows = extractor.fit_transform(IMAGES)
    assert rows.var(axis=0).sum() == pytest.approx(1, rel=0.01)
    save(ImageFeatures().fit(IMAGES[::-1]), tmp_path / "a.model")
    assert_allclose(load(tmp_path / "a.model").transform(IMAGES), rows, atol=1e-4)
    pipeline = make_pipeline(ImageFeatures(), LogisticRegression()).fit(IMAGES, LABELS)
    assert pipeline.score(*textures(seed=1)) >= 0.9


@pytest.mark.parametrize("model", [ImageFeatures(), NET, PCANet(), ImageClassifier(compress=2)])
def test_every_feature_has_a_name(model):
    model = sklearn.clone(model).fit(IMAGES, LABELS)
    assert len(set(model.get_feature_names_out())) == model.transform(IMAGES[:1]).shape[1]


def test_an_image_is_extracted_once():
    seen = []
    counter = FunctionTransformer(lambda images: seen.extend(images) or mean_colours(images))
    images, labels = textures((150, 150, 150))
    ImageClassifier(features=[counter, ColorHistogram()]).fit(images, labels)
    assert sum(any((image == own).all() for own in images[::50]) for image in seen) == 9


def test_a_search_reaches_a_head_that_was_not_given():
    search = GridSearchCV(ImageClassifier(recipe="color"), {"head__alpha": [0.5]}, cv=2)
    assert search.fit(IMAGES, LABELS).best_estimator_.head_.alpha_ == 0.5
    with pytest.raises(InputError, match=r"features=QPCANet\(\)"):
        ImageClassifier().set_params(features__n_filters=3)


def test_a_searchs_groups_reach_the_estimate():
    groups = np.arange(24) % 4
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(ImageClassifier(), {"recipe": ["color"]}, cv=GroupKFold(2))
        search.fit(IMAGES, LABELS, groups=groups)
    assert len(set(search.best_estimator_.training_notes_.groups)) == 4


@pytest.mark.parametrize("head", [None, "ridge", LogisticRegression()])
def test_weights_tip_the_balance(head):
    images, labels, new = blotches(40), np.arange(40) % 2, blotches(40, seed=1)
    model = ImageClassifier(recipe="color", head=head, validate=False)
    by_sample = model.fit(images, labels, sample_weight=1 + 99 * labels).predict_proba(new)
    by_class = model.set_params(class_weight={1: 100}).fit(images, labels).predict_proba(new)
    assert_allclose(by_sample, by_class)
    assert by_class.argmax(axis=1).mean() > 0.8


def test_an_image_of_weight_zero_is_left_out():
    weights = np.arange(24) % 4 > 0
    model = ImageClassifier(recipe="color").fit(IMAGES, LABELS, sample_weight=weights)
    assert model.class_counts_.tolist() == [6, 6, 6]


@pytest.mark.parametrize("head", [None, "ridge", "svm"])
@pytest.mark.parametrize("recipe", ["object", "layout"])
def test_the_head_takes_what_transform_gives(recipe, head):
    model, (new, _) = (
        ImageClassifier(recipe=recipe, head=head).fit(IMAGES, LABELS),
        textures(seed=1),
    )
    scores = model.head_.decision_function(model.transform(new))
    assert_allclose(scores, model.head_.decision_function(model.union_(list(new))), atol=1e-3)
    assert_array_equal(scores.argmax(axis=1), model.predict(new))


@pytest.mark.parametrize("n_filters", [3, 8])
def test_the_kernel_does_not_depend_on_how_features_are_stored(n_filters):
    net = PCANet(n_filters=n_filters, block_size=4)
    model = ImageClassifier(features=net, head="ridge").fit(IMAGES, LABELS)
    alone = KernelRidgeClassifier().fit(dense(model.transform(IMAGES)), LABELS)
    assert model.head_.kernel_.terms[0].width == pytest.approx(alone.kernel_.terms[0].width, 1e-3)


def test_without_validation_a_heads_own_probabilities_stand():
    model = ImageClassifier(features=NET, head=LogisticRegression(max_iter=1000), validate=False)
    proba = model.fit(IMAGES, LABELS).predict_proba(IMAGES)
    assert_allclose(proba, model.head_.predict_proba(model.transform(IMAGES)), atol=1e-6)


def test_a_nested_device_and_thread_count_are_kept():
    pytest.importorskip("torch")
    net, head = QPCANet(n_filters=3, device="torch", n_jobs=1), KernelRidgeClassifier(n_jobs=3)
    model = ImageClassifier(features=net, head=head, n_jobs=2).fit(IMAGES, LABELS)
    model.predict(IMAGES)
    assert (model.networks_[0].device, model.networks_[0].n_jobs) == ("torch", 1)
    assert model.head_.n_jobs == 3


def test_a_loop_over_assess_has_all_of_blas():
    model = ImageClassifier(recipe="color", n_jobs=2).fit(IMAGES, LABELS)
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        assert [threadpool_info() == before for _ in model.assess(IMAGES)] == [True] * 2


def test_a_transformer_is_never_shown_a_flat_image():
    standardise = FunctionTransformer(lambda x: mean_colours(x) / x.std(axis=(1, 2)))
    assert ImageClassifier(features=standardise).fit(IMAGES, LABELS).classes_.tolist() == [0, 1, 2]
