import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from eigenlens import InputError, find_images
from eigenlens.datasets.find import find_dataset, find_sets, iter_images

needs_links = pytest.mark.skipif(os.name == "nt", reason="links need privileges on Windows")


def make(root, names):
    for name in names.split("|") if "|" in names else names.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def found(root, **options):
    """As "a=cat b=dog": each file's stem and its label."""
    paths, labels = find_images(root, **options)
    return " ".join(f"{Path(p).stem}={label}" for p, label in zip(paths, labels, strict=True))


@pytest.mark.parametrize(
    "names",
    [
        "cat/a.jpg dog/b.PNG",
        "cat/x/y/a.jpg dog/x/b.tif",
        "cat/a.jpg dog/b.jpg .git/c.jpg __MACOSX/cat/._a.jpg cat/._a.jpg cat/Thumbs.db "
        "notes/README cat/.ipynb_checkpoints/a.jpg preview.png cat/a.jpg.bad",
        "zip/zip/cat/a.jpg zip/zip/dog/b.jpg __MACOSX/zip/c.jpg zip/notes.txt",
        "train/cat/a.jpg train/dog/b.jpg test/cat/c.jpg",
        "set/Training/cat/a.jpg set/Training/dog/b.jpg set/VALID/cat/c.jpg set/extra/d.jpg",
        "train/cat/a.jpg train/dog/b.jpg test/c.jpg",
        "train/cat/a.jpg train/dog/b.jpg",
        "s_train/s_train/cat/a.jpg s_train/s_train/dog/b.jpg s_test/cat/c.jpg s_pred/d.jpg",
        "cat/a.jpg dog/b.jpg #recycle/cat/c.jpg @Recycle/d.jpg cat/#snapshot/e.jpg RECYCLER/f.jpg",
        "cat/a.jpg dog/b.jpg unlabeled/c.jpg",
        "cat/a.jpg dog/b.jpg later/set/cat/c.jpg later/set/dog/d.jpg",
        "cat/a.jpg dog/b.jpg dog/set/cat/a.jpg dog/set/dog/b.jpg",
        "cat/a.jpg|dog/b.jpg|cat - Copy/a.jpg|dog (2)/b.jpg",
        "cat/a.jpg cat/a_mask.png cat/a_mask_1.png dog/b.png dog/b_GT.bmp",
    ],
)
def test_layouts(tmp_path, names):
    (tmp_path / "empty").mkdir()
    assert found(make(tmp_path, names)) == "a=cat b=dog"


@pytest.mark.parametrize(
    "classes",
    [
        ["bus", "train"],
        ["invalid", "valid"],
        ["control", "test"],
        ["bullet_train", "test_tube"],
        ["play", "test", "train"],
        ["007", "1", "10", "2", "NA", "a b", "caf\u00e9"],
        ["only"],
        ["glass", "recycled", "trash"],
        ["mask", "no_mask"],
        ["A", "a"],
    ],
)
def test_labels_are_the_folders_names(tmp_path, classes):
    make(tmp_path, "|".join(f"{name}/a.jpg|{name}/b.jpg" for name in classes))
    assert find_images(tmp_path)[1][::2].tolist() == classes


def test_both_unicode_forms_are_one_label(tmp_path):
    make(tmp_path, "train/cafe\u0301/a.jpg test/caf\u00e9/b.jpg")
    assert set(find_dataset(tmp_path).labels) == {"caf\u00e9"}


def test_splits(tmp_path):
    make(tmp_path, "train/cat/a.jpg train/dog/b.jpg val/dog/c.jpg Testing/cat/x/d.jpg more/e.jpg")
    assert found(tmp_path, split="test") == "d=cat"
    assert found(tmp_path, split="validation") == "c=dog"
    dataset = find_dataset(tmp_path)
    assert (dataset.split_names, dataset.held_out) == (("train", "val", "test"), "test")
    assert dataset.left_out == (str(tmp_path / "more"),)
    assert find_dataset(tmp_path / "Testing", classes=["cat"]).labels.tolist() == ["cat"]


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ("notes.txt", {}, "no labelled images"),
        ("a.jpg b.jpg", {}, "not in class folders"),
        ("a.jpg b.jpg thumbs/a.jpg", {}, "not in class folders"),
        ("train/a.jpg test/b.jpg", {}, "not in class folders"),
        ("cat/a.jpg dog/b.jpg", {"split": "test"}, "no test split: it is not split"),
        ("val/cat/a.jpg test/cat/b.jpg", {}, "no train split: only val and test"),
        ("cat/a.jpg", {"split": "tset"}, "'tset'"),
        ("train/cat/a.jpg train/dog/b.jpg holdout/cat/c.jpg", {}, "split or a class"),
        ("train/cat/a.jpg train/dog/b.jpg holdout/cat/c.jpg holdout/fox/d.jpg", {}, "split or a"),
        ("train_images/cat/a.jpg train_images/dog/b.jpg test/cat/c.jpg", {}, "split or a class"),
        ("TrainData/cat/a.jpg TrainData/dog/b.jpg valid2/c.jpg", {}, "split or a class"),
        ("cat/a.jpg", {"exclude": "*.JPG"}, "does not exclude"),
        ("cat.1.jpg 2.jpg", {"label_pattern": r"^([a-z]+)\."}, r"finds nothing in .*2\.jpg"),
        ("a.jpg", {"label_pattern": "("}, "not a regular expression"),
        ("cat/a.jpg", {"return_groups": True}, "give group_by"),
        ("cat/a.jpg", {"return_groups": True, "group_by": "subfolder"}, "no subfolders"),
    ],
)
def test_messages(tmp_path, names, options, message):
    with pytest.raises(InputError, match=message):
        find_images(make(tmp_path, names), **options)


def test_exclude(tmp_path):
    make(tmp_path, "cat/a.jpg cat/a_MASK.png cat/masks/a.jpg masks/c.png dog/b.jpg dog/old/d.jpg")
    assert found(tmp_path, exclude=["*_mask.png", "masks/", "dog/old"]) == "a=cat b=dog"


@pytest.mark.parametrize(
    "pattern", ["[old] caf\u00e9", "set/*old*/", "./set/[old] caf\u00e9", "{}/set/[old]*"]
)
@pytest.mark.parametrize("root", ["set", "set/list.csv", "{}/set"])
def test_exclude_takes_names_and_paths_as_typed(tmp_path, monkeypatch, pattern, root):
    monkeypatch.chdir(make(tmp_path, "set/cat/a.jpg|set/[old] cafe\u0301/b.jpg"))
    Path("set/list.csv").write_bytes("cat/a.jpg,cat\n[old] cafe\u0301/b.jpg,old".encode())
    assert found(root.format(tmp_path), exclude=pattern.format(tmp_path)) == "a=cat"


def test_exclude_ignores_the_folders_above(tmp_path):
    make(tmp_path, "masks/set/cat/a.jpg masks/set/masks/b.jpg")
    assert found(tmp_path / "masks/set", exclude=Path("masks")) == "a=cat"


@pytest.mark.parametrize("names", [["strain_a", "oval"], ["freight train", "bus"]])
def test_classes_with_like_subfolders_are_no_splits(tmp_path, names):
    make(tmp_path, "|".join(f"{name}/day1/a.jpg|{name}/day2/b.jpg" for name in names))
    assert set(find_images(tmp_path)[1]) == set(names)


def test_labels_from_names_respect_splits(tmp_path):
    make(tmp_path, "train/cat_1.jpg train/dog_2.jpg test/cat_3.jpg")
    assert found(tmp_path, label_pattern="(.+)_") == "cat_1=cat dog_2=dog"
    assert found(tmp_path, label_pattern="^[a-z]+", split="test") == "cat_3=cat"


def test_groups(tmp_path):
    make(tmp_path, "ill/p1/x/s1_a.jpg well/s3_d.jpg well/p1/s1_b.jpg well/p2/s2_c.jpg")
    paths, _, groups = find_images(tmp_path, group_by="subfolder", return_groups=True)
    assert groups.tolist() == ["p1", paths[1], "p1", "p2"]
    groups = find_images(tmp_path, group_by=r"s(\d)", return_groups=True)[2]
    assert groups.tolist() == ["1", "3", "1", "2"]


@pytest.mark.parametrize("test", ["test/images/c.jpg", "test/unknown/c.jpg", "val/images/c.jpg"])
def test_a_test_folder_without_classes_is_not_scored(tmp_path, test):
    found = find_dataset(make(tmp_path, f"train/cat/images/a.jpg train/dog/images/b.jpg {test}"))
    assert (found.held_out, found.left_out) == (None, (str(tmp_path / test.split("/")[0]),))


def test_defects_are_scored_beside_one_training_class(tmp_path):
    assert found(make(tmp_path, "train/good/a.jpg test/crack/b.jpg"), split="test") == "b=crack"


def draw(root, names):
    """A mask where the name ends in "!", and else a photograph."""
    rng = np.random.default_rng(0)
    for name in names.split():
        path = root / name.rstrip("!")
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.tri(96) * 255 if name.endswith("!") else rng.integers(0, 256, (96, 96))
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    return root


@pytest.mark.parametrize(
    "names",
    [
        "cat/Imgs/a.jpg cat/Imgs/a.png! dog/Imgs/b.jpg dog/Imgs/b.png!",
        "cat/a.png cat/a.bmp! dog/b.png dog/b.bmp!",
        "cat/images/a.jpg cat/masks/a.png! dog/images/b.jpg dog/masks/b.png!",
        "images/cat/a.jpg images/dog/b.jpg masks/cat/a.png! masks/dog/b.png!",
        "cat/a.jpg dog/b.jpg ground_truth/a_mask.png!",
    ],
)
def test_masks_are_no_samples(tmp_path, names):
    assert found(draw(tmp_path, names)) == "a=cat b=dog"
    told = find_dataset(tmp_path)
    assert told.notes or told.left_out


def test_photographs_of_one_name_are_kept(tmp_path):
    draw(tmp_path, "mask/a.jpg mask/a.png bare/a.jpg bare/a.bmp")
    assert found(tmp_path) == "a=bare a=bare a=mask a=mask"


def test_subfolders_named_like_classes_are_kept(tmp_path):
    draw(tmp_path, "0/0/a.png 0/1/a.png 1/0/a.png 1/1/a.png 1/a.png")
    assert len(find_images(tmp_path)[0]) == 5


@pytest.mark.parametrize(
    ("names", "given"),
    [
        ("cat/a.jpg dog/b.jpg notes.txt #recycle/c.jpg", "*"),
        ("cat/Imgs/a.jpg dog/Imgs/b.jpg", "cat dog"),
        ("cat/day1/a.jpg dog/day1/b.jpg", "cat dog"),
        ("cat/Imgs/a.jpg dog/b.jpg", "cat dog"),
        ("cat/Imgs/a.jpg dog/Imgs/b.jpg", "*/Imgs"),
        ("day1/cat/a.jpg day2/dog/b.jpg", "day?"),
        ("one/train/cat/a.jpg one/test/cat/c.jpg two/dog/b.jpg", "one two"),
    ],
)
def test_several_folders_are_one_set(tmp_path, monkeypatch, names, given):
    monkeypatch.chdir(make(tmp_path, names))
    assert found(given.split()) == "a=cat b=dog"


def test_wildcards_name_images_too(tmp_path):
    make(tmp_path, "[x]/a.jpg [x]/b.png [x]/c.jpg")
    assert [Path(path).stem for path in iter_images(tmp_path / "[x]/*.jpg")] == ["a", "c"]
    with pytest.raises(InputError, match=r"matches .*\*\.gif"):
        iter_images(tmp_path / "*.gif")


def test_a_test_class_in_another_case_is_the_training_class(tmp_path):
    (both,) = find_sets(make(tmp_path, "train/cat/a.jpg train/dog/b.jpg test/Cat/c.jpg"))
    assert both.scoring_part().labels.tolist() == ["cat"]
    assert "'Cat'" in both.notes[0]


@needs_links
def test_links_are_followed_without_looping(tmp_path):
    root = make(tmp_path, "set/cat/a.jpg elsewhere/b.jpg") / "set"
    links = {"dog": "../elsewhere", "cat/up": "..", "cat/top": "../..", "cat/self": "self"}
    for name, target in {**links, "cat/friend": "../dog", "cat/lost.jpg": "nowhere"}.items():
        (root / name).symlink_to(target)
    assert found(root) == "a=cat lost=cat b=dog"


@needs_links
def test_a_class_behind_a_broken_link_is_reported(tmp_path):
    make(tmp_path, "cat/a.jpg cat/b.jpg dog/c.jpg dog/d.jpg")
    (tmp_path / "fox").symlink_to(tmp_path / "unmounted/fox")
    assert find_dataset(tmp_path).left_out == (str(tmp_path / "fox"),)


def test_an_image_without_an_image_suffix_counts_unless_set_aside(tmp_path):
    make(tmp_path, "cat/LICENSE cat/e.info")
    kinds = {"a": "PNG", "b.happy": "GIF", "c": "TIFF", "d.nef": "TIFF", "f.pgm.bad": "PPM"}
    for name, kind in kinds.items():
        Image.new("L", (4, 4)).save(tmp_path / "cat" / name, kind)
    assert found(tmp_path) == "a=cat b=cat c=cat"


def test_unlabelled_paths_are_listed_lazily(tmp_path):
    make(tmp_path, "x/b.jpg x/y/c.jpg x/.d.jpg a.dat")
    paths = iter_images([tmp_path / "a.dat", tmp_path / "x", tmp_path / "gone.jpg"])
    assert Path(next(paths)).name == "a.dat"
    make(tmp_path, "x/late.jpg")
    assert [Path(path).stem for path in paths] == ["b", "late", "c", "gone"]
    with pytest.raises(InputError, match="no file or folder"):
        iter_images(tmp_path / "typo")


def test_finding_imports_nothing_slow():
    code = "import sys, eigenlens.datasets.find; print({'sklearn', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_download_with_stray_files(data_dir):
    paths, labels = find_images(data_dir / "as_downloaded")
    assert set(labels) == {"yaleB11", "yaleB12"}
    assert all(path.endswith(".pgm") for path in paths)
