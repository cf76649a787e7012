"""The same picture as another camera, or another day, might have given it.

Images are (H, W, C) on a scale of 0 to 255, uint8 or float32, and keep their type.
"""

import io
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from eigenlens._core.checks import check_option
from eigenlens.images.layout import luma
from eigenlens.images.resize import resize

Rng = np.random.Generator


class Perturbation(NamedTuple):
    """``changes`` names the qualities that it alters, as ``sensitive_to`` does."""

    function: Callable[[np.ndarray, Rng], np.ndarray]
    changes: tuple[str, ...]

    def __call__(self, image: np.ndarray, rng: Rng) -> np.ndarray:
        changed = self.function(image, rng)
        if image.dtype == np.uint8 and changed.dtype != np.uint8:
            changed = np.clip(changed + np.float32(0.5), 0, 255)
        return changed.astype(image.dtype, copy=False)


def compressed(image: np.ndarray, quality: float) -> np.ndarray:
    """An 8-bit grey or RGB image after JPEG; any other as it is."""
    if not _suits_codecs(image):
        return image
    file = io.BytesIO()
    picture = Image.fromarray(image if image.shape[2] == 3 else image[..., 0])
    picture.save(file, "JPEG", quality=int(quality))
    return np.asarray(Image.open(file)).reshape(image.shape)


def _smoothing_codec(image: np.ndarray, rng: Rng) -> np.ndarray:
    """Video codecs, like cameras' denoising, flatten faint texture and keep the edges."""
    if not _suits_codecs(image):
        return image
    import imagecodecs

    rgb, quality = image.repeat(3 // image.shape[2], axis=2), int(rng.uniform(50, 90))
    decoded = imagecodecs.webp_decode(
        imagecodecs.webp_encode(rgb, quality, lossless=False, method=0)
    )
    return decoded if image.shape[2] == 3 else luma(decoded)


def _suits_codecs(image: np.ndarray) -> bool:
    return image.dtype == np.uint8 and image.shape[2] in (1, 3) and max(image.shape) <= 16_000


def _noise(image: np.ndarray, rng: Rng) -> np.ndarray:
    # A few outliers may have set deep data's range, and left the picture itself a few levels.
    deviation = rng.uniform(1, 6) * (1 if image.dtype == np.uint8 else min(1, image.std() / 20))
    shape = image.shape if rng.random() < 0.7 else (*image.shape[:2], 1)
    return image + np.float32(deviation) * rng.standard_normal(shape, np.float32)


def _blur(image: np.ndarray, rng: Rng) -> np.ndarray:
    return gaussian_filter(image, rng.uniform(0.4, 1.2), output=np.float32, truncate=3, axes=(0, 1))


def _resample(image: np.ndarray, rng: Rng) -> np.ndarray:
    height, width = (
        np.ceil(np.multiply(image.shape[:2], rng.uniform(0.5, 0.9))).astype(int).tolist()
    )
    return resize(resize(image, (height, width)), image.shape[:2])


def _exposure(image: np.ndarray, rng: Rng) -> np.ndarray:
    gamma, gain = np.exp(rng.uniform(-0.3, 0.3, 2)).tolist()
    values = image / np.float32(255)
    return 255 * gain * np.copysign(np.abs(values) ** gamma, values)


def _contrast(image: np.ndarray, rng: Rng) -> np.ndarray:
    factor, mean = np.float32(np.exp(rng.uniform(-0.35, 0.35))), image.mean(dtype=np.float32)
    return image * factor + mean * (np.float32(rng.uniform(0.85, 1.15)) - factor)


def _cast(image: np.ndarray, rng: Rng) -> np.ndarray:
    """A light of another colour, from one side."""
    down, across = (rng.uniform(-0.15, 0.15) * np.linspace(-1, 1, n) for n in image.shape[:2])
    gains = np.exp(rng.uniform(-0.05, 0.05, image.shape[2]))
    return image * ((1 + down[:, None] + across)[..., None] * gains).astype(np.float32)


def _framing(image: np.ndarray, rng: Rng) -> np.ndarray:
    angle, zoom = np.radians(rng.uniform(-5, 5)), rng.uniform(0.9, 1)
    turn = zoom * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    size, margin = np.array(image.shape[1::-1]), max(image.shape[:2]) // 12 + 2
    corner = margin + size * (0.5 + rng.uniform(-0.03, 0.03, 2)) - turn @ size / 2
    padded = np.pad(image.transpose(2, 0, 1), ((0, 0), (margin,) * 2, (margin,) * 2), "symmetric")
    matrix, method = np.column_stack([turn, corner]).ravel().tolist(), Image.Transform.AFFINE
    moved = (
        Image.fromarray(plane).transform(tuple(size), method, matrix, Image.Resampling.BILINEAR)
        for plane in padded
    )
    return np.dstack([np.asarray(plane) for plane in moved])


PERTURBATIONS = {
    "jpeg": Perturbation(
        lambda image, rng: compressed(image, rng.uniform(35, 90)), ("grain", "sharpness")
    ),
    "codec": Perturbation(_smoothing_codec, ("grain", "sharpness")),
    "noise": Perturbation(_noise, ("grain", "sharpness")),
    "blur": Perturbation(_blur, ("grain", "sharpness")),
    "exposure": Perturbation(_exposure, ("brightness",)),
    "resample": Perturbation(_resample, ("grain", "sharpness", "size")),
    "contrast": Perturbation(_contrast, ("brightness",)),
    "cast": Perturbation(_cast, ("brightness", "color")),
    "framing": Perturbation(_framing, ("grain", "sharpness", "size", "framing")),
}
QUALITIES = ("grain", "sharpness", "brightness", "color", "size", "framing")


def check_qualities(sensitive_to: Any) -> tuple[str, ...]:
    """The qualities that a user named: none, one, several, or "all"."""
    is_several = isinstance(sensitive_to, list | tuple)
    named = tuple(sensitive_to) if is_several else () if sensitive_to is None else (sensitive_to,)
    for quality in named:
        check_option("sensitive_to", quality, (*QUALITIES, "all"))
    return QUALITIES if "all" in named else named


def perturbations_sparing(qualities: Collection[str]) -> list[Perturbation]:
    """Those that alter none of ``qualities``."""
    return [kind for kind in PERTURBATIONS.values() if set(kind.changes).isdisjoint(qualities)]
