"""Images that show the same thing are grouped, and those that only look alike are not."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageEnhance
from synthetic_images import as_bytes, blotches

from eigenlens.images.fingerprints import MAX_FINGERPRINTS, take_fingerprints
from eigenlens.images.keypoints import outline, sketch
from eigenlens.images.related import find_related

SCENES = blotches(12, (128, 128), blur=2.5)
NOISE = np.random.default_rng(0)


def jpeg(image, quality):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file)


def relations(images, labels=None, groups=None):
    images = [np.atleast_3d(image) for image in images]
    labels = np.arange(len(images)) * 2 // len(images) if labels is None else labels
    return find_related(sketch(images), labels, np.arange(len(images)), groups)


KINDS = {
    "crops": lambda x: [x.crop((3 * i, 5 * i, 128 - 4 * i, 128 - 2 * i)) for i in range(5)],
    "turns": lambda x: [x.rotate(angle, Image.BILINEAR) for angle in (-9, -2, 4, 30)],
    "brightness": lambda x: [ImageEnhance.Brightness(x).enhance(f) for f in (0.6, 0.85, 1.2)],
    "frames": lambda x: [
        as_bytes(np.asarray(x)[i:, 2 * i :][:96, :96] + NOISE.normal(0, 4, (96, 96, 3)))
        for i in range(0, 15, 3)
    ],
    "tiles": lambda x: [x.crop((a, b, a + 64, b + 64)) for a in (0, 32, 64) for b in (0, 32)],
    "flipped crops": lambda x: [x, x.crop((9, 0, 119, 110)).transpose(Image.FLIP_LEFT_RIGHT)],
    "saves": lambda x: [jpeg(x, quality) for quality in range(60, 100)],
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_picture_is_one_group(kind):
    images = [view for scene in SCENES for view in KINDS[kind](Image.fromarray(scene))]
    found, pictures = relations(images), np.repeat(np.arange(12), len(images) // 12)
    assert_array_equal(found.groups, pictures)
    assert_array_equal(found.copies, pictures if kind == "saves" else np.arange(len(images)))


@pytest.mark.parametrize("view", Image.Transpose)
def test_flips_and_quarter_turns_are_copies(view):
    turned = [jpeg(Image.fromarray(scene).transpose(view), 90) for scene in SCENES]
    assert_array_equal(relations([*SCENES, *turned]).copies, np.tile(np.arange(12), 2))


def test_another_color_or_a_small_defect_is_related_but_no_copy():
    scratched = SCENES[1].copy()
    scratched[60:64, 40:70] = 255
    tinted = as_bytes(SCENES[0] * [1.2, 1, 0.7])
    found = relations([*SCENES, tinted, scratched])
    assert found.groups[12:].tolist() == [0, 1]
    assert len(set(found.copies)) == 14


def lookalikes(n, seed=0):
    """Aligned images that share most of their detail with their class."""
    own = blotches(n, (128, 128), seed=seed + 1, blur=2.5) - 128.0
    return as_bytes(
        SCENES[np.arange(n) * 2 // n] * 0.8 + own * np.linspace(0.1, 0.5, n)[:, None, None, None]
    )


def bordered():
    images = blotches(40, (96, 96), blur=2.5) // 4 + 100
    images[:, :10] = images[:, -10:] = images[:, :, :10] = images[:, :, -10:] = 0
    return images


@pytest.mark.parametrize(
    "images",
    [lookalikes(40), bordered(), as_bytes(NOISE.normal(90, 0.6, (40, 64, 64, 3)))],
    ids=["aligned", "one border", "sea"],
)
def test_images_that_only_look_alike_stay_apart(images):
    assert len(set(relations(images).groups)) == len(images)


def test_given_groups_are_trusted_but_for_copies():
    images = [*SCENES, SCENES[0, 10:, 10:], SCENES[1, ::-1]]
    assert relations(images, groups=np.arange(14)).groups[12:].tolist() == [12, 1]


def test_a_class_cut_from_one_picture_is_marked():
    images = [*(SCENES[0, i : i + 96, i : i + 96] for i in range(0, 33, 3)), *SCENES[1:]]
    assert relations(images).is_one_scene.tolist() == [True] * 11 + [False] * 11


@pytest.mark.parametrize(
    ("seen", "new"),
    [(SCENES, blotches(50, (128, 128), seed=5, blur=2.5)), (lookalikes(30), lookalikes(30, 7))],
)
def test_fingerprints_know_copies_from_new_images(seen, new):
    prints = take_fingerprints(outline(list(seen)), np.arange(len(seen)))
    copies = [np.asarray(jpeg(Image.fromarray(x).transpose(i % 7), 90)) for i, x in enumerate(seen)]
    assert prints.recognise(copies).all()
    assert not prints.recognise([*new, as_bytes(seen[0] * [1.2, 1, 0.7])]).any()


def test_fingerprints_stop_growing():
    sketches = np.repeat(outline(list(SCENES)), 600)
    prints = take_fingerprints(sketches, np.arange(len(sketches)))
    assert prints.bits.nbytes + prints.colors.nbytes == 16 * MAX_FINGERPRINTS < 100_000
