import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from pictures import KINDS, textures, write_classes

import eigenlens

QUICK = "-o", "m", "--recipe", "texture", "--size", "24"


def test_train_shows_the_classes_and_says_what_it_chose(cli, photos):
    outcome = cli("train", photos / "train", "-o", "m", "--test", photos / "test")
    assert "dots (8)  noise (8)  stripes (8)" in outcome.err
    assert eigenlens.load("m").recipe_.describe() in outcome.out
    assert (
        "100.0% (75.8 to 100.0%), chance 33.3%; balanced 100.0%, chance 33.3%; on 12" in outcome.out
    )
    assert "pretrained" not in outcome.err


@pytest.mark.parametrize("held_out", ["test", "Valid"])
def test_a_split_root_is_trained_on_one_part_and_scored_on_the_other(cli, own_photos, held_out):
    (own_photos / "test").rename(own_photos / held_out)
    outcome = cli("train", own_photos, *QUICK, "--json")
    assert "training on train" in outcome.err
    assert "scoring on its" in outcome.err
    assert outcome.json["classes"] == list(KINDS)
    assert (outcome.json["n_training_images"], outcome.json["n_images"]) == (24, 12)
    assert outcome.json["accuracy"] == outcome.json["validation_accuracy"] == 1


def test_without_test_images_there_is_only_an_estimate(cli, photos):
    outcome = cli("train", photos / "train", *QUICK, "--json", "--quiet")
    assert outcome.err == ""
    assert "accuracy" not in outcome.json
    assert outcome.json["n_validation_images"] == 24


def test_several_roots_are_joined_and_flat_folders_are_classes(cli, photos):
    joined = cli("train", photos / "train", photos / "test", *QUICK, "--json").json
    assert joined["class_counts"] == [12, 12, 12]
    flat = cli("train", photos / "train/dots", photos / "test/noise", *QUICK, "--json").json
    assert (flat["classes"], flat["class_counts"]) == (["dots", "noise"], [8, 4])


def test_a_shell_glob_may_bring_notes_and_excluded_folders(cli, own_photos):
    Path("photos/train/empty").mkdir()
    Path("photos/train/README.md").touch()
    named = sorted(Path("photos/train").iterdir())
    outcome = cli("train", *named, *QUICK, "--exclude", "noise", "--json")
    assert outcome.json["classes"] == ["dots", "stripes"]
    assert "README.md" in outcome.err
    for named in (Path("photos/test").iterdir(), Path("photos/test").glob("*/*")):
        assert len(cli("predict", "m", *named, "--exclude", "noise").rows) == 8


def test_flat_splits_are_never_classes(refusal, photos):
    shutil.copytree(photos / "train/dots", "train")
    shutil.copytree(photos / "test/dots", "test")
    assert "not in class folders" in refusal("train", "train", "test", *QUICK)


def test_labels_come_from_a_pattern_and_masks_are_excluded(cli, photos):
    Path("flat").mkdir()
    for path in photos.glob("train/*/*.png"):
        shutil.copy(path, "flat")
        shutil.copy(path, f"flat/{path.stem}_mask.png")
    flags = "--label-pattern", "^([a-z]+)_", "--exclude", "*_mask.png", "--json"
    result = cli("train", "flat", *QUICK, *flags).json
    assert (result["classes"], result["class_counts"]) == (list(KINDS), [8, 8, 8])
    assert cli("evaluate", "m", "flat", *flags).json["n_images"] == 24


def test_groups_reach_the_estimate(cli, photos):
    outcome = cli("train", photos / "train", *QUICK, "--group-by", "^[a-z]+", "--json")
    assert "3 groups" in outcome.err
    assert outcome.json["validation_accuracy"] is None  # each class is one group


def test_unreadable_images_are_named_and_counted(cli, own_photos):
    (own_photos / "train/dots/bad.png").write_text("no picture")
    (own_photos / "test/dots/empty.jpg").touch()
    outcome = cli("train", "photos", *QUICK, "--json", "--quiet")
    assert Path(outcome.json["unreadable"][0]["path"]) == Path("photos/train/dots/bad.png")
    assert "bad.png" in outcome.err
    assert "empty.jpg" in outcome.err
    assert (outcome.json["n_unreadable"], outcome.json["n_images"]) == (2, 12)


def test_copies_across_classes_and_splits_are_reported(cli, own_photos):
    shutil.copy(own_photos / "train/dots/dots_0.png", own_photos / "train/noise/copy.png")
    shutil.copy(own_photos / "train/stripes/stripes_0.png", own_photos / "test/stripes/seen.png")
    outcome = cli("train", own_photos, *QUICK, "--json", "--report", "page.html")
    assert [Path(path).name for path in outcome.json["in_training"]] == ["seen.png"]
    assert "and so not scored: 1 test image (stripes/seen.png)" in outcome.err
    assert outcome.json["n_images"] == 12
    assert "in_training" in [caution["kind"] for caution in outcome.json["cautions"]]
    (conflict,) = outcome.json["duplicates_across_classes"]
    assert conflict["labels"] == ["dots", "noise"]
    assert "copy.png" in [Path(suspect["path"]).name for suspect in outcome.json["suspects"]]
    assert "2 identical images" in Path("page.html").read_text(encoding="utf-8")


def test_an_operating_point_is_stored_and_its_price_is_shown(cli, own_photos):
    for number in range(3):  # to catch these, some true dots must raise the alarm
        Path(f"photos/train/dots/dots_{number}.png").rename(f"photos/train/noise/{number}.png")
    result = cli("train", "photos", *QUICK, "--catch", "noise=100%", "--json").json
    point = result["operating_point"]
    assert (point["classes"], point["wanted_recall"], point["recall"]) == (["noise"], 1, 1)
    assert point["false_alarm_rate"] > 0
    labels = [row["label"] for row in cli("predict", "m", "photos/test").rows]
    assert labels == eigenlens.load("m").predict(eigenlens.find_images("photos/test")[0]).tolist()
    assert result["catch"]["false_alarm_rate"] == (labels.count("noise") - 4) / 8 > 0
    assert "catches 100.0% of noise" in cli("evaluate", "m", "photos").out


def test_a_lists_columns_can_be_named(cli, photos):
    rows = map("{},{}\n".format, *eigenlens.find_images(photos))
    Path("list.csv").write_text("".join(["shot,verdict\n", *rows]))
    flags = "--path-column", "shot", "--label-column", "verdict", "--json"
    assert cli("train", "list.csv", *QUICK, *flags, "--test", photos / "test").json["accuracy"] == 1
    assert cli("evaluate", "m", "list.csv", *flags).json["n_in_training"] == 24


def test_poor_accuracy_gets_advice(cli, photos):
    assert "--backbone" in cli("train", photos / "train", *QUICK, "--label-pattern", r"\d").err


def test_the_network_flags_reach_the_network(cli, photos):
    flags = "--network pcanet-gray --n-filters 3,4 --patch-size 3x5,5 --block-size 8x6 --size 20x24"
    more = (
        "--block-overlap 0.25 --filters random --seed 7 --pooling pyramid --normalize --sqrt -C 9"
    )
    cli("train", photos / "train", "-o", "m", *flags.split(), *more.split())
    model = eigenlens.load("m")
    wanted = eigenlens.PCANet(
        color="gray",
        n_filters=(3, 4),
        patch_size=((3, 5), 5),
        block_size=(8, 6),
        block_overlap=0.25,
        filters="random",
        random_state=7,
        pooling="pyramid",
        normalize="block",
        sqrt=True,
    )
    assert model.networks_[0].get_params() == wanted.get_params()
    assert (model.networks_[0].image_shape_, model.head_.C) == ((20, 24), 9)


def test_one_rectangular_patch_holds_for_both_stages(cli, photos):
    cli("train", photos / "train", "-o", "m", "--n-filters", "2,2", "--patch-size", "3x5")
    assert [bank.shape for bank in eigenlens.load("m").networks_[0].filters_] == [(2, 3, 5, 4)] * 2


def test_filters_can_be_brought_in_a_file(cli, photos):
    bank = np.random.default_rng(0).normal(size=(3, 3, 3, 4)) / 6
    np.savez("banks.npz", bank)
    result = cli("train", photos / "train", "-o", "m", "--filters", "banks.npz", "--json").json
    assert result["networks"][0]["filters"] == "given"
    np.testing.assert_allclose(eigenlens.load("m").networks_[0].filters_[0], bank, rtol=1e-6)


@pytest.mark.parametrize(
    "flags",
    [
        "--recipe oriented --size 24 --alpha 0.5 --bands 3,1,2",
        "--n-filters 4 --size 16x20 --compress 6 --head tree --max-depth 3 --n-components all,4",
        "--network pcanet-rgb --n-filters 4 --pooling image --head forest --n-estimators 2",
    ],
)
def test_like_repeats_every_choice(cli, photos, flags):
    first = cli("train", photos / "train", "-o", "old", *flags.split(), "--json").json
    second = cli("train", photos / "test", "-o", "new", "--like", "old", "--json").json
    for key in ("recipe", "ingredients", "networks", "compress", "head", "head_settings", "bands"):
        assert first[key] == second[key]
    assert second["n_training_images"] == 12


@pytest.mark.parametrize(
    ("flags", "head", "holds_features"),
    [("", "compact", False), ("--nonlinearity 0", "compact", False), ("--gamma 1", "ridge", True)],
)
def test_only_an_explicit_head_keeps_training_features(cli, photos, flags, head, holds_features):
    cli("train", photos / "train", *QUICK, *flags.split())
    result = cli("inspect", "m", "--json").json
    assert (result["head"], result["holds_training_features"]) == (head, holds_features)


def test_retraining_like_a_format_1_model_keeps_no_training_features(cli, photos):
    old = Path(__file__).parents[1] / "fixtures" / "recipe.model"
    assert cli("inspect", old, "--json").json["holds_training_features"]
    assert not cli("train", photos, "-o", "m", "--like", old, "--json").json[
        "holds_training_features"
    ]


def test_flags_override_like(cli, photos):
    cli("train", photos / "train", "-o", "old", "--n-filters", "4", "--size", "16", "-C", "5")
    flags = "--like old --block-size 4 --head forest --n-estimators 2 --no-validate --json"
    result = cli("train", photos / "train", "-o", "new", *flags.split()).json
    (network,) = result["networks"]
    assert (network["n_filters"], network["block_size"], network["size"]) == ([4], 4, "16x16 px")
    assert (result["head_settings"]["n_estimators"], result["validation_accuracy"]) == (2, None)


def test_deep_bands_are_chosen_and_drawn_in_the_report(cli):
    for number, (image, label) in enumerate(zip(*textures(4), strict=True)):
        Path("bands", label).mkdir(parents=True, exist_ok=True)
        deep = np.dstack([image, image]).astype(np.uint16) * 13
        tifffile.imwrite(f"bands/{label}/{number}.tif", deep, planarconfig="contig")
    shutil.copy("bands/dots/0.tif", "bands/noise/copy.tif")
    result = cli("train", "bands", *QUICK, "--bands", "6,1", "--json", "--report", "r.html").json
    assert (result["bands"], result["n_channels"]) == ([6, 1], 2)
    assert "data:image/jpeg" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--recipe textur", "'textur'"),
        ("--recipe color --sqrt", "--recipe or --sqrt"),
        ("--network resnet", "'resnet'"),
        ("--n-filters 8;8", "'8;8'"),
        ("--n-filters 4 --patch-size 3,5", "2 stages"),
        ("--block-size 64", "64x64"),
        ("--size 3xx", "'3xx'"),
        ("--filters absent.npz", "'absent.npz'"),
        ("--head cnn", "'cnn'"),
        ("--max-depth 3", "--max-depth is for --head tree"),
        ("--head tree --n-estimators 3", "--head forest"),
        ("--catch dots", "'dots'"),
        ("--catch dots=120", "'dots=120'"),
        ("--catch spots=95%", "no class 'spots'"),
        ("--patch-mean joint", "--network pcanet-rgb"),
        ("--compress 0", "not 0"),
        ("--bands 0", "not 0"),
        ("--device abacus", "abacus"),
        ("--jobs 0", "--jobs"),
        ("--seed -1", "-1"),
        ("--like absent.model", "absent.model"),
        ("--test absent", "absent"),
        ("--report m.model", "Two outputs"),
        ("--report absent/page.html", "no folder"),
    ],
)
def test_a_mistake_ends_in_one_sentence_and_keeps_the_earlier_model(refusal, photos, flags, words):
    Path("m.model").write_text("earlier")
    assert words in refusal("train", photos / "train", "-o", "m.model", *flags.split())
    assert Path("m.model").read_text() == "earlier"


def test_an_input_is_never_overwritten(refusal, own_photos, model_file):
    shutil.copy(model_file, "old")
    for output in (
        "old",
        own_photos / "train/dots/dots_0.png",
        own_photos / "test/dots/dots_0.png",
    ):
        assert "would overwrite" in refusal("train", own_photos, "--like", "old", "-o", output)


def test_a_size_beside_an_earlier_recipe_says_what_to_do(refusal, photos, model_file):
    flags = "--like", model_file, "--size", "24"
    assert "add --recipe texture" in refusal("train", photos, "-o", "m", *flags)


def test_one_class_is_refused(refusal, tmp_path):
    assert "two classes" in refusal("train", write_classes(tmp_path / "a", 2, names=["x"]), *QUICK)


def test_demo_scores_well_on_separate_regions(cli, refusal):
    result = cli("demo", "--keep", "tiles", "--json").json
    assert result["accuracy"] > 0.9
    assert result["chance"] < 0.4
    assert result["cautions"] == []
    train, test = (
        {p.name for p in Path("tiles").glob(f"{part}/*/*")} for part in ("train", "test")
    )
    assert len(train) > 20
    assert not train & test
    assert eigenlens.load("tiles/demo.model").classes_.tolist() == result["classes"]
    assert "empty folder" in refusal("demo", "--keep", "tiles")
