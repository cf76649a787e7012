"""A backbone is one more extractor, which a model file names and never holds."""

import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from synthetic_images import blotches, textures

import eigenlens
from eigenlens import ImageClassifier, InputError, PretrainedFeatures

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
hub = pytest.importorskip("huggingface_hub")


def save_transformer(folder, seed=0):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Dinov2Config(**sizes, image_size=28, patch_size=7)
    transformers.Dinov2Model(config).save_pretrained(folder)
    return folder


@pytest.fixture
def folder(tmp_path):
    return save_transformer(tmp_path / "tiny")


def test_a_model_names_its_backbone_and_refuses_other_weights(folder, tmp_path, monkeypatch):
    images, labels = textures()
    model = ImageClassifier(backbone=folder, recipe="texture").fit(images, labels)
    assert "backbone" in model.recipe_.describe()
    assert model.score(*textures(seed=1)) >= 0.9  # though this backbone knows nothing
    again = ImageClassifier(backbone=folder, recipe=model.recipe_).fit(images, labels)
    assert again.recipe_.weights == model.recipe_.weights
    with pytest.raises(InputError, match="give backbone too"):
        ImageClassifier(recipe=model.recipe_).fit(images, labels)
    eigenlens.save(model, file := tmp_path / "a.model")
    moved = shutil.move(folder, tmp_path / "moved")
    with pytest.raises(InputError, match="EIGENLENS_BACKBONE"):
        eigenlens.load(file)
    monkeypatch.setenv("EIGENLENS_BACKBONE", str(save_transformer(tmp_path / "other", seed=1)))
    with pytest.raises(InputError, match="SHA-256"):
        eigenlens.load(file)
    monkeypatch.setenv("EIGENLENS_BACKBONE", str(moved))
    assert_allclose(
        eigenlens.load(file).predict_proba(images), model.predict_proba(images), 0, 1e-4
    )


def test_grey_images_of_any_size_are_taken_and_many_bands_are_not(folder):
    grey = [blotches(1, shape)[0, ..., 0] for shape in ((20, 50), (64, 64))]
    assert PretrainedFeatures(folder).fit_transform(grey).shape == (2, 32)
    with pytest.raises(InputError, match="not 5 bands"):
        PretrainedFeatures(folder).fit(np.zeros((2, 32, 32, 5), np.uint8))


def test_a_backbones_own_code_and_pickles_are_never_run(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w').close()")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
    (folder / "config.json").write_text(json.dumps(own))
    with pytest.raises(InputError, match="cannot be opened"):
        PretrainedFeatures(folder).fit(blotches(2))
    assert not (folder / "ran").exists()
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"needs config\.json and model\.safetensors"):
        PretrainedFeatures(folder).fit(blotches(2))


def test_a_timm_resnet_downloads_to_fit_and_never_to_load(tmp_path, monkeypatch):
    images = blotches(3, (40, 40))
    try:
        hub.snapshot_download("timm/resnet18.a1_in1k", allow_patterns=["*.json", "*.safetensors"])
    except OSError:
        pytest.skip("the backbone cannot be downloaded")
    extractor = PretrainedFeatures("timm/resnet18.a1_in1k").fit(images)
    features = extractor.transform([images[0], np.roll(images[0], 1, axis=0), images[0] * 0])
    assert features.shape == (3, 512)
    assert features[0] @ features[1] > 0.9 > 0.6 > features[0] @ features[2]
    eigenlens.save(extractor, file := tmp_path / "a.model")
    assert file.stat().st_size < 10_000
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    with pytest.raises(InputError, match="hf download timm/resnet18"):
        eigenlens.load(file).transform(images)
    assert not list(tmp_path.glob("empty/**/*.safetensors"))
