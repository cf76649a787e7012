"""The PyTorch path against the Numba one: on PyTorch's CPU device, and on a GPU if there is one."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import eigenlens
from eigenlens import ImageClassifier, InputError, PCANet, QPCANet

torch = pytest.importorskip("torch")

DEVICES = ["torch", *(["cuda"] if torch.cuda.is_available() else [])]
_NOISE = np.random.default_rng(0).uniform(0, 255, (12, 22, 27, 3))
IMAGES = gaussian_filter(_NOISE, (0, 1, 1, 0)).astype(np.uint8)
IMAGES[:, :8, :9] = 200  # flat regions must not get their bits from rounding
LABELS = np.arange(12) % 3
WHOLE = {"pooling": "image", "symmetric": True, "contrast": True, "n_scales": 2}
NETWORKS = [
    QPCANet(),
    QPCANet(n_filters=(2, 3, 4), patch_size=(3, (2, 5), 4), sqrt=True, normalize="block"),
    QPCANet(n_filters=10, patch_size=5, pooling="pyramid", block_size=4),
    QPCANet(n_filters=(2, 5), max_pixels=1000, normalize="block", **WHOLE),
    PCANet(n_filters=(4, 8), patch_size=5),
    PCANet(color="gray", n_filters=6, filters="random", **WHOLE),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("network", NETWORKS)
def test_features_and_their_products_agree(network, device):
    network = network.set_params(device="cpu").fit(IMAGES)
    ours = network.transform(IMAGES).toarray()
    network.set_params(device=device)
    theirs = network.transform(IMAGES).toarray()
    assert np.abs(ours - theirs).sum() <= 1e-3 * ours.sum()
    matrix, weights = (
        network.extract(list(IMAGES)),
        np.random.default_rng(0).random((ours.shape[1], 2)),
    )
    np.testing.assert_allclose(matrix.gram(), theirs @ theirs.T, rtol=1e-4)
    np.testing.assert_allclose(
        matrix.gram(matrix.take([1, 5])), theirs @ theirs[[1, 5]].T, rtol=1e-4
    )
    np.testing.assert_allclose(matrix.dot(weights), theirs @ weights, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("settings", [{"features": QPCANet()}, {"recipe": "object"}])
def test_a_model_trained_on_either_device_runs_on_the_other(settings, device, tmp_path):
    expected = ImageClassifier(**settings).fit(IMAGES, LABELS).predict_proba(IMAGES[:, ::-1])
    for trained_on, run_on in (("cpu", device), (device, "cpu")):
        model = ImageClassifier(device=trained_on, **settings).fit(IMAGES, LABELS)
        eigenlens.save(model, tmp_path / "m.model")
        loaded = eigenlens.load(tmp_path / "m.model")
        assert loaded.device == "cpu"
        proba = loaded.set_params(device=run_on).predict_proba(IMAGES[:, ::-1])
        np.testing.assert_allclose(proba, expected, atol=0.01)


def test_the_callers_choice_of_tf32_is_overridden_and_then_restored(monkeypatch):
    seen, stack = [], torch.stack

    def spy(*arguments, **options):
        seen.append(torch.get_float32_matmul_precision())
        return stack(*arguments, **options)

    monkeypatch.setattr(torch, "stack", spy)
    torch.set_float32_matmul_precision("high")
    try:
        QPCANet(n_filters=4, device="torch").fit_transform(IMAGES)
        assert set(seen) == {"highest"}
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_gpu_that_is_not_there_is_refused_before_any_image_is_read():
    with pytest.raises(InputError, match=r"'cuda:99'.*CUDA GPUs"):
        ImageClassifier(device="cuda:99").fit(["missing-a.png", "missing-b.png"], [0, 1])
