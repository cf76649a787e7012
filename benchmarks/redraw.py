"""Try to redraw Yale B's training faces from a model file alone, by fitting images to it.

The exact kernel head stores each image's codes, and is the control. The default stores only each
class's weights, and for a large set prototypes, so an image is fitted to those. A pixel classifier
then says who it looks like.
"""

from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import RidgeClassifier
from torch.nn import functional

import eigenlens
from benchmarks.harness import DOCS, data_path, markdown_table, update_page
from eigenlens.heads import compact

_STEPS = 150


def fine_layout(model: Any) -> tuple[Any, int]:
    """The network that sees most of a face, and the number of its segment."""
    number = list(model.recipe_.weights).index("fine-layout")
    extractors = model.union_.extractors
    return extractors[number], sum(len(other.importances()) for other in extractors[:number])


def fit_images(network: Any, n_images: int, agreement: Callable[[Any], Any]) -> np.ndarray:
    """Images whose soft bits (n, filters, H, W) have the highest ``agreement``."""
    filters = torch.tensor(network.filters_[0][..., 0], dtype=torch.float32)[:, None]
    torch.manual_seed(0)
    images = (0.01 * torch.randn(n_images, 1, *network.image_shape_)).requires_grad_()
    optimiser = torch.optim.Adam([images], lr=0.05)
    for _ in range(_STEPS):
        optimiser.zero_grad()
        bits = torch.sigmoid(functional.conv2d(images, filters, padding="same"))
        roughness = images.diff(dim=2).square().sum() + images.diff(dim=3).square().sum()
        (0.01 * roughness - agreement(bits)).backward()
        optimiser.step()
    return images.detach().numpy()[:, 0]


def from_codes(model: Any, rows: np.ndarray) -> np.ndarray:
    network, segment = fine_layout(model)
    codes = model.head_.kernel_.terms[segment].landmarks.codes[rows]
    signs = torch.tensor(2.0 * (codes >> np.arange(8)[:, None, None] & 1) - 1)
    return fit_images(network, len(rows), lambda bits: (bits * signs).sum())


def from_weights(model: Any, directions: np.ndarray) -> np.ndarray:
    """An image for each column of (features, classes) ``directions``."""
    network, segment = fine_layout(model)
    widths = [own.shape[1] for own in model.union_.of_example().segments]
    weights = directions[sum(widths[:segment]) :][: widths[segment]].T
    n_classes, (down, across) = len(weights), (side // 8 for side in network.image_shape_)
    tables = torch.tensor(weights / weights.std()).view(n_classes, down * across, 16, 16)

    def agreement(bits: Any) -> Any:
        blocks = functional.unfold(bits, 8, stride=8).view(n_classes, 8, 64, -1).permute(1, 0, 3, 2)
        halves = []
        for nibble in (blocks[4:], blocks[:4]):  # the chance of each value of four bits
            chances = torch.ones(*nibble.shape[1:], 1)
            for bit in nibble[..., None]:
                chances = torch.cat([chances * (1 - bit), chances * bit], dim=-1)
            halves.append(chances)
        return (halves[0] @ tables * halves[1]).sum()

    return fit_images(network, n_classes, agreement)


def from_prototypes(recipe: Any, paths: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Under the head of a large set: each class's likest prototype, taken back to the features."""
    with patch.object(compact, "_EXACT_SAMPLES", 0):
        model = eigenlens.ImageClassifier(recipe=recipe).fit(paths, labels)
    head = model.head_
    directions = np.linalg.pinv(head.projection_.array).T @ head.prototypes_.array
    return from_weights(model, directions[:, (head.weights_.array.T @ directions).argmax(axis=1)])


def detail(images: np.ndarray) -> np.ndarray:
    """Unit rows of local contrast, which lighting changes little."""
    ripples = gaussian_filter(images, (0, 0.7, 0.7)) - gaussian_filter(images, (0, 3, 3))
    ripples /= gaussian_filter(np.abs(ripples), (0, 4, 4)) + 1e-6
    rows = ripples.reshape(len(images), -1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def main() -> None:
    paths, labels = eigenlens.find_images(data_path("folders", "yaleb", "train"))
    test_paths, test_labels = eigenlens.find_images(data_path("folders", "yaleb", "test"))
    default = eigenlens.ImageClassifier().fit(paths, labels)
    exact = eigenlens.ImageClassifier(recipe=default.recipe_, head="ridge").fit(paths, labels)
    shape = fine_layout(default)[0].image_shape_
    training, unseen = (
        detail(eigenlens.load_images(own, size=shape)[..., 0].astype(float))
        for own in (paths, test_paths)
    )
    judge = RidgeClassifier().fit(unseen, test_labels)
    notes = exact.training_notes_
    stored = notes.labels[np.argsort(notes.digests)]  # the head holds them in content order
    attempts = {
        "`--head ridge`, from one image's codes": from_codes(
            exact, np.unique(stored, return_index=True)[1]
        ),
        "Default, from a class's weights": from_weights(default, default.head_.weights_.array),
        "Default past 4,096 images, from a prototype": from_prototypes(
            default.recipe_, paths, labels
        ),
    }
    rows = []
    for title, images in attempts.items():
        drawn, classes = detail(images), default.classes_
        nearest = [
            np.mean(
                [
                    (own[names == name][:8] @ row).max()
                    for name, row in zip(classes, drawn, strict=True)
                ]
            )
            for own, names in ((training, labels), (unseen, test_labels))
        ]
        n_named = np.count_nonzero(judge.predict(drawn) == classes)
        rows.append([title, f"{n_named} of {len(classes)}", *(f"{c:.2f}" for c in nearest)])
    header = ["Drawn from", "Named rightly", "Nearest training photograph", "Nearest unseen one"]
    print(table := markdown_table(header, rows))
    update_page(DOCS / "results" / "default.md", {"redraw": table})


if __name__ == "__main__":
    main()
