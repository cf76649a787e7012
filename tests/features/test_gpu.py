"""The PyTorch path against the Numba one: on PyTorch's CPU device, and on a GPU if there is one."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import eigenlens
from eigenlens import ImageClassifier, InputError, PCANet, QPCANet
from eigenlens.features.energies import CellEnergies
from eigenlens.features.fisher import GradientFisherVectors
from eigenlens.features.planes import as_planes
from eigenlens.features.tensors import cell_energies, segments

torch = pytest.importorskip("torch")
gpu = pytest.importorskip("eigenlens.features.pcanet.gpu")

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
    QPCANet(n_filters=(2, 4), principal_axes=True),
    PCANet(n_filters=(4, 8), patch_size=5, patch_mean="joint"),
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


@pytest.mark.parametrize(
    "extractor",
    [
        QPCANet(n_filters=3, color_histogram=True, contrast_covariance=True, **WHOLE),
        GradientFisherVectors(cell_size=2),
    ],
)
def test_the_descriptions_that_the_export_records_also_run_in_pytorch(extractor):
    expected = extractor.fit(IMAGES).extract(list(IMAGES)).segments
    with gpu.running_on("torch") as ops:
        found = segments(ops, extractor, ops.tensor(as_planes(IMAGES)))
    for ours, theirs in zip(expected, found, strict=True):
        assert np.abs(ours.array - theirs.numpy()).sum() <= 2e-3 * np.abs(ours.array).sum()


def test_cell_energies_also_run_in_pytorch():
    images = np.tile(IMAGES[:3, :16, :20], (1, 2, 2, 1))
    extractor, planes = CellEnergies().fit(images), as_planes(images)
    with gpu.running_on("torch") as ops:
        found = cell_energies(ops, extractor, ops.tensor(planes)).permute(0, 2, 3, 1)
    np.testing.assert_allclose(found.numpy(), extractor.encode(planes), atol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_autocast_changes_nothing(device):
    network = QPCANet(n_filters=(2, 8), sqrt=True, device=device).fit(IMAGES)
    expected = network.extract(list(IMAGES))
    with torch.autocast("cpu" if device == "torch" else device, torch.bfloat16):
        found = network.extract(list(IMAGES))
        products = found.gram()
    np.testing.assert_array_equal(found.segments[0].codes, expected.segments[0].codes)
    np.testing.assert_array_equal(products, expected.gram())


@pytest.mark.parametrize("way", ["older", "cuda", "everywhere"])
def test_the_callers_choice_of_tf32_is_overridden_and_then_restored(way, monkeypatch):
    switches, seen, stack = (
        (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul),
        [],
        torch.stack,
    )

    def spy(*arguments):
        seen.extend(switch.fp32_precision for switch in switches)
        return stack(*arguments)

    monkeypatch.setattr(torch, "stack", spy)
    try:
        if way == "older":
            torch.set_float32_matmul_precision("high")
        else:
            (switches[0] if way == "cuda" else torch.backends).fp32_precision = "tf32"
        before = [switch.fp32_precision for switch in switches]
        QPCANet(n_filters=4, device="torch").fit_transform(IMAGES)
        assert "ieee" in seen
        assert "tf32" not in seen
        assert [switch.fp32_precision for switch in switches] == before
        if way == "older":
            assert torch.get_float32_matmul_precision() == "high"
        if way == "everywhere":  # the switches still follow the general one
            torch.backends.fp32_precision = "none"
            assert {switch.fp32_precision for switch in switches} == {"none"}
    finally:
        torch.set_float32_matmul_precision("highest")
        for switch in (torch.backends, *switches):
            switch.fp32_precision = "none"


@pytest.mark.parametrize("pooling", ["blocks", "pyramid"])
def test_no_tensor_outgrows_a_slab_however_many_images_there_are(pooling, monkeypatch):
    network = QPCANet(n_filters=(2, 6), block_size=6, pooling=pooling, device="torch").fit(IMAGES)
    images, sizes = list(IMAGES) * 3, []
    expected = network.extract(images)
    weights = np.random.default_rng(0).random((expected.shape[1], 2))
    products = expected.gram(), expected.dot(weights)

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    monkeypatch.setattr(gpu, "_SLAB_VALUES", 25_000)
    monkeypatch.setattr(gpu, "_TILE_ROWS", 20)
    with Watch():
        found = network.extract(images)
        np.testing.assert_allclose(found.gram(), products[0], rtol=1e-4)
        np.testing.assert_allclose(found.dot(weights), products[1], rtol=1e-4)
    assert 10_000 < max(sizes) <= 25_000


@pytest.mark.parametrize("device", DEVICES)
def test_running_out_of_memory_is_told_in_a_sentence(device, monkeypatch):
    monkeypatch.setattr(torch, "cat", lambda tensors, _: tensors[0].new_empty(2**58))
    with pytest.raises(InputError, match=r"ran out of memory.*device='cpu'"):
        QPCANet(n_filters=4, device=device).fit_transform(IMAGES)


def test_a_gpu_that_is_not_there_is_refused_before_any_image_is_read():
    with pytest.raises(InputError, match=r"'cuda:99'.*CUDA GPUs"):
        ImageClassifier(device="cuda:99").fit(["missing-a.png", "missing-b.png"], [0, 1])
