"""Training sets that mislead, made from sound ones."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance

Picture = Image.Image
Generator = np.random.Generator


def jpeg(picture: Picture, quality: int) -> Picture:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality)
    return Image.open(file)


def part(picture: Picture, left: float, top: float, share: float) -> Picture:
    x, y = int(left * picture.width), int(top * picture.height)
    return picture.crop((x, y, x + int(share * picture.width), y + int(share * picture.height)))


def random_crop(picture: Picture, rng: Generator) -> Picture:
    share = rng.uniform(0.7, 0.95)
    return part(picture, *rng.uniform(0, 1 - share, 2), share).resize(picture.size)


def noisy(picture: Picture, rng: Generator) -> Picture:
    pixels = rng.normal(np.asarray(picture), 2)
    return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))


def halved(picture: Picture) -> Picture:
    return picture.resize((picture.width // 2, picture.height // 2))


def framed(picture: Picture) -> Picture:
    width, canvas = min(picture.size) // 16, Image.new(picture.mode, picture.size)
    inside = (width, width, picture.width - width, picture.height - width)
    canvas.paste(picture.crop(inside), inside)
    return canvas


RELATIVES: dict[str, Callable[[Picture, Generator], list[Picture]]] = {
    "crops": lambda x, rng: [random_crop(x, rng) for _ in range(6)],
    "turns": lambda x, rng: [x.rotate(a, Image.BILINEAR) for a in rng.uniform(-10, 10, 6)],
    "brightness": lambda x, rng: [
        *map(ImageEnhance.Brightness(x).enhance, rng.uniform(0.7, 1.3, 6))
    ],
    "video frames": lambda x, rng: [noisy(part(x, i / 50, i / 100, 0.85), rng) for i in range(6)],
    "tiles": lambda x, _: [part(x, i / 4, j / 4, 0.5) for i in range(3) for j in range(3)],
    "re-saves": lambda x, _: [jpeg(x, quality) for quality in range(78, 96)],
}
MARKS: dict[str, Callable[[Picture], Picture]] = {
    "half size": halved,
    "enlarged": lambda x: halved(x).resize(x.size),
    "JPEG 75": lambda x: jpeg(x, 75),
    "grey": lambda x: x.convert("L").convert("RGB"),
    "border": framed,
}
