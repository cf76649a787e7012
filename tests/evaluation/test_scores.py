import io

import numpy as np
import pytest
from pictures import KINDS, textures
from PIL import Image
from scipy import stats
from sklearn import metrics

from eigenlens import ImageClassifier
from eigenlens._core.intervals import accuracy_interval
from eigenlens._core.text import percent, printable
from eigenlens.evaluation.roc import roc_curve
from eigenlens.evaluation.scores import Scores, calibration
from eigenlens.workflows.audit import audit_training


@pytest.mark.parametrize("seed", range(3))
def test_scores_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth, predicted = rng.integers(0, 5, 80), rng.integers(1, 6, 80)
    result = Scores(
        list("abcdef"), np.arange(80), truth, predicted, rng.random((80, 6)).round(1), None
    )
    precision, recall, _, support = metrics.precision_recall_fscore_support(
        truth, predicted, zero_division=np.nan
    )
    ours = np.array([row[1:4] for row in result.classes], float)
    np.testing.assert_allclose(ours, np.column_stack([support, precision, recall]))
    assert result.balanced_accuracy == pytest.approx(np.nanmean(recall))
    areas = [metrics.roc_auc_score(truth == k, result.proba[:, k]) for k in range(5)]
    assert result.auroc == pytest.approx(np.mean(areas))
    matrix = metrics.confusion_matrix(truth, predicted)
    assert result.confusions[0].n_images == matrix[~np.eye(6, dtype=bool)].max()
    assert len(result.mistakes) == 80 - matrix.trace()
    assert (np.diff(result.confidence[result.mistakes]) <= 0).all()


def test_calibration_error_weighs_the_bands_by_their_images():
    bands = calibration(np.array([1, 1, 0, 0], bool), np.array([1.0, 0.95, 0.9, 0.25]))
    assert bands.error == pytest.approx(0.75 * (0.95 - 2 / 3) + 0.25 * 0.25)


def test_flipped_labels_head_the_suspects():
    images, labels = textures(40)
    flipped = np.random.default_rng(0).choice(120, 6, replace=False)
    labels[flipped] = [KINDS[KINDS.index(label) - 1] for label in labels[flipped]]
    model = ImageClassifier(recipe="texture", image_size=24).fit(images, labels)
    audit = audit_training(model, images)
    top = audit.suspects[:6]
    assert {suspect.position for suspect in top} == set(flipped)
    assert all(suspect.suggested == KINDS[suspect.position // 40] for suspect in top)
    assert audit.held_out.accuracy == model.validation_.accuracy


def test_copies_conflict_only_across_classes_and_groups_are_no_copies():
    images, labels = textures(10)
    images[1], images[12] = images[0], images[2]
    file = io.BytesIO()
    Image.fromarray(images[3]).save(file, "JPEG", quality=98)
    images[23] = np.asarray(Image.open(file))
    model, rows = ImageClassifier(recipe="texture", image_size=24), np.arange(30)
    audit = audit_training(model.fit(images, labels), images)
    assert [(c.positions, c.identical) for c in audit.conflicts] == [
        ([2, 12], True),
        ([3, 23], False),
    ]
    assert audit.n_duplicates == 2
    found = audit_training(model.fit(images, labels, rows % 5), images).conflicts
    assert [conflict.positions for conflict in found] == [[2, 12], [3, 23]]


def test_text_is_shown_as_text():
    assert printable("é 猫\x1b[0m\n\u202e\udce9") == r"é 猫\x1b[0m\n\u202e\udce9"
    assert [percent(share) for share in (1, 0.99999, None)] == ["100.0%", "99.9%", "-"]


def test_the_roc_curve_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    is_positive = rng.random(60) < 0.3
    scores = (rng.normal(size=60) + is_positive).round(1)
    wanted = metrics.roc_curve(is_positive, scores, drop_intermediate=False)[:2]
    np.testing.assert_allclose(roc_curve(is_positive, scores), wanted)


@pytest.mark.parametrize("n_right", [0, 7, 20])
def test_the_interval_is_wilsons(n_right):
    wanted = stats.binomtest(n_right, 20).proportion_ci(method="wilson")
    assert accuracy_interval(np.arange(20) < n_right) == pytest.approx(wanted, abs=1e-6)


def test_the_interval_holds_where_groups_err_together():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(20), 15)
    draws = [rng.random(300) < rng.beta(2, 0.5, 20)[groups] for _ in range(200)]

    def coverage(groups):
        intervals = [accuracy_interval(is_right, groups) for is_right in draws]
        return np.mean([low <= 0.8 <= high for low, high in intervals])

    assert coverage(groups) > 0.9
    assert coverage(None) < 0.8


def test_each_accuracy_has_its_own_chance_and_groups_vote():
    truth = np.array([0, 0, 0, 0, 0, 0, 1, 1, 0, 1])
    predicted = np.array([0, 0, 1, 1, 1, 0, 1, 1, 0, 1])
    groups = np.array([*"aaabbbccdd"])
    scores = Scores(["ok", "bad"], np.arange(10), truth, predicted, np.eye(2)[predicted], groups)
    assert (scores.chance, scores.balanced_chance) == (0.7, 0.5)
    assert scores.per_group[0] == ("b", 3, pytest.approx(1 / 3), "ok", "bad")
    assert [row.label for row in scores.per_group] == ["ok", "ok", "bad", None]
    assert scores.group_accuracy == pytest.approx(2 / 3)
