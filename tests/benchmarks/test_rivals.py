"""A baseline counts only if it does the same job, and does it without the test labels."""

import numpy as np
import pytest
from PIL import Image

from benchmarks import speed
from benchmarks.qpcanet.cells import Cell, build_network
from benchmarks.rivals import folders, tuning


@pytest.mark.parametrize(
    "cell",
    [
        Cell("ucmerced", "QPCANet-2", 3),
        Cell("caltech101", "QPCANet-1", 5, 6),
        Cell("ucmerced", "RGB PCANet-2", 5),
        Cell("gtfaces", "Grey PCANet-2", 3),
    ],
    ids=lambda cell: cell.network,
)
def test_the_torch_baseline_gives_our_features(cell):
    pytest.importorskip("torch")
    images = np.random.default_rng(0).integers(0, 256, (6, 17, 24, 3), dtype=np.uint8)
    network = build_network(cell, images, n_jobs=1).fit(images)
    theirs = speed.in_torch(network).transform(images, n_threads=2)
    assert speed.agreement(network.transform(images), theirs) > 0.999
    assert speed.agreement(network.transform(images[::-1]), theirs) < 0.5


@pytest.mark.parametrize("n_files", [1, 4, 5])
def test_batches_keep_every_file_in_order(n_files):
    stacks = list(folders.batches(np.atleast_1d, range(n_files), 2))
    assert np.concatenate(stacks).ravel().tolist() == list(range(n_files))


def test_tuning_finds_the_group_that_matters():
    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    groups = {"noise": rng.normal(size=(90, 5)), "signal": rng.normal(np.eye(3)[labels], 0.1)}
    predicted, chosen = tuning.tuned_svm(groups, [("noise",), ("signal",)], labels[:60])
    assert chosen["mix"] == ("signal",)
    assert predicted.tolist() == labels[60:].tolist()


def test_unturned_scattering_ignores_a_quarter_turn(tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("kymatio")
    from benchmarks.rivals import scattering

    noise = np.random.default_rng(0).normal(0, 10, (64, 64, 3))
    stripes = np.uint8(128 + 60 * np.sin(np.arange(64))[:, None, None] + noise)
    paths = [tmp_path / "upright.png", tmp_path / "turned.png"]
    for path, pixels in zip(paths, [stripes, np.rot90(stripes)], strict=True):
        Image.fromarray(pixels).save(path)
    change = {name: np.abs(X[0] - X[1]).mean() for name, X in scattering.features(paths).items()}
    assert change["unturned"] < change["1x1"] / 5
