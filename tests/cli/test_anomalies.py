import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import eigenlens
from eigenlens.datasets.defects import are_good

TRAIN = ("--anomaly", "--size", "64", "--layout", "aligned", "-o", "m.model")


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """MVTec's layout, with a dark spot at rows 40 to 48 and columns 10 to 18."""
    root, rng = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    mask = np.zeros((64, 80), np.uint8)
    mask[40:48, 10:18] = 255
    for folder, n in {"train/good": 16, "test/good": 5, "test/spot": 3}.items():
        (root / folder).mkdir(parents=True)
        for number in range(n):
            pixels = rng.integers(110, 150, mask.shape, dtype=np.uint8)
            pixels[(mask > 0) & ("spot" in folder)] //= 3
            Image.fromarray(pixels).save(root / folder / f"{number}.png")
    (root / "ground_truth/spot").mkdir(parents=True)
    for number in range(3):
        Image.fromarray(mask).save(root / f"ground_truth/spot/{number}_mask.png")
    return root


@pytest.fixture(scope="module")
def detector_file(parts):
    model = eigenlens.AnomalyDetector(image_size=64).fit(eigenlens.find_images(parts)[0])
    eigenlens.save(model, path := parts.parent / "parts.model")
    return path


@pytest.mark.parametrize("data", ["", "train", "train/good", "train/good/*.png"])
def test_any_level_of_mvtecs_layout_trains(cli, parts, data):
    test = ("--test", parts / "test") if data else ()
    result = cli("train", parts / data, *TRAIN, *test, "--json").json
    assert (result["n_training_images"], result["n_good"], result["n_masks"]) == (16, 5, 3)
    assert (result["auroc"], result["recall"], result["false_alarm_rate"]) == (1, 1, 0)
    assert result["pixel_auroc"] > 0.95
    assert [caution["kind"] for caution in result["cautions"]] == ["few_images"]


def test_only_the_good_class_is_learned(cli, refusal, parts):
    outcome = cli("train", parts / "test", *TRAIN, "--json")
    assert (outcome.json["n_training_images"], outcome.json["auroc"]) == (5, None)
    assert "as not good: spot" in outcome.err
    shutil.copytree(parts / "test", "other")
    Path("other/good").rename("other/gut")
    assert "--good" in refusal("train", "other", *TRAIN)
    assert cli("train", "other", *TRAIN, "--good", "gut", "--json").json["n_training_images"] == 5
    assert cli("evaluate", "m.model", "other", "--good", "gut", "--json").json["n_good"] == 5


def test_training_images_are_not_scored_as_new(cli, parts):
    result = cli("train", parts / "train", *TRAIN, "--test", parts / "train/good", "--json").json
    assert result["n_in_training"] == 16
    assert "say nothing of new images" in result["cautions"][-1]["message"]


def test_flags_of_the_other_kind_are_refused(refusal, parts, detector_file):
    assert "--head does not go with" in refusal("train", parts, *TRAIN, "--head", "svm")
    assert "needs --anomaly" in refusal("train", parts, "-o", "m", "--false-alarm-rate", "0.1")
    assert "not probabilities" in refusal("predict", detector_file, parts / "test", "-p")
    assert "--anomaly" in refusal("train", parts / "train", "-o", "m.model")


def test_predict_gives_regions_and_heat_maps(cli, refusal, parts, detector_file):
    command = ("predict", detector_file, parts / "test", "--heatmaps", "maps")
    result = cli(*command, "--json").json
    rows = result["predictions"]
    assert [row["label"] for row in rows] == ["good"] * 5 + ["anomaly"] * 3
    assert [row["score"] > result["threshold"] for row in rows] == [False] * 5 + [True] * 3
    left, top, right, bottom = rows[5]["regions"][0]["box"]
    assert left <= 10 < 18 <= right < 60
    assert 10 < top <= 40 < 48 <= bottom
    assert [Path(rows[at]["heatmap"]).name for at in (0, 5)] == ["0.png", "spot-0.png"]
    with Image.open(rows[5]["heatmap"]) as drawn, Image.open(rows[5]["path"]) as plain:
        drawn, plain = np.asarray(drawn, int), np.asarray(plain)
    assert drawn[44, 14, 0] > drawn[44, 14, 1] + 50
    assert np.array_equal(drawn[:8, 70:, 0], plain[:8, 70:])
    # A second run replaces its own pictures.
    assert cli(*command).rows[5]["regions"] == f"{left} {top} {right} {bottom}"
    assert len(list(Path("maps").iterdir())) == 8
    assert "among the images" in refusal(*command[:4], parts / "test" / "maps")


def test_a_heat_map_never_replaces_a_photograph(cli, parts, detector_file):
    photograph = Path(shutil.copy(parts / "test/spot/0.png", "0.png"))
    before = photograph.read_bytes()
    (row,) = cli("predict", detector_file, "0.png", "--heatmaps", ".").rows
    assert photograph.read_bytes() == before
    assert Path(row["heatmap"]).exists()


def test_damaged_and_oversized_images_are_told(cli, detector_file):
    Path("bad.png").write_text("no picture")
    Image.new("L", (800, 64), 128).save("long.png")
    outcome = cli("predict", detector_file, "bad.png", "long.png", "--heatmaps", "maps", status=3)
    assert [bool(row["error"]) for row in outcome.rows] == [True, False]
    assert "Far from the training images' size of 64x80 px: 1 image" in outcome.err


def test_report_and_inspect(cli, parts, detector_file):
    shutil.copytree(parts, "parts")
    shutil.copy("parts/test/spot/0.png", "parts/test/good/<b>.png")
    shutil.copy("parts/test/good/0.png", "parts/test/spot/faint.png")
    assert "Pixel AUROC" in cli("train", "parts", *TRAIN, "--report", "r.html").out
    page = Path("r.html").read_text()
    for words in ("ROC curve", "Worst misses", "faint.png", "Worst false alarms", "&lt;b&gt;.png"):
        assert words in page
    assert "Strangest training images" in page
    cli("evaluate", detector_file, "parts/test/good", "--report", "r.html")
    assert "ROC curve" not in Path("r.html").read_text()
    facts = cli("inspect", detector_file, "--json", "--plot", "filters.png").json
    assert (facts["kind"], facts["image_size"]) == ("anomaly", [64, 64])
    assert Path("filters.png").exists()


def test_pixel_auroc_is_that_of_the_maps(parts, detector_file):
    model = eigenlens.load(detector_file)
    paths, labels = eigenlens.find_images(parts, split="test")
    masks = np.zeros((8, 64, 80), bool)
    masks[5:, 20:45, 5:30] = True
    result = eigenlens.evaluate(model, paths, labels != "good", masks=masks)
    expected = roc_auc_score(masks.ravel(), model.anomaly_map(paths).ravel())
    assert result.pixel_auroc == pytest.approx(expected, abs=1e-4)
    assert "Pixel AUROC" in result._repr_html_()


@pytest.mark.parametrize(
    "labels", [["OK", "NG"], ["defect-free", "crack"], [0, 1], [1, -1], [False, True], [0.0, 0.5]]
)
def test_usual_good_labels(labels):
    assert are_good(np.array(labels)).tolist() == [True, False]
