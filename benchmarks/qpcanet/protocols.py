"""Each experiment's settings, and the accuracies (%) that the paper prints."""

from dataclasses import dataclass, field

PATCHES = 3, 5, 7
SIX = "QPCANet-1", "QPCANet-2", "RGB PCANet-1", "RGB PCANet-2", "Grey PCANet-1", "Grey PCANet-2"


@dataclass(frozen=True)
class Protocol:
    """``published`` has a row for each patch size and a column for each of ``networks``."""

    title: str
    n_train: int | None  # images a class; None is the set's own split
    n_splits: int
    block_size: int
    block_overlap: float
    networks: tuple[str, ...] = SIX
    published: dict[int, tuple[float, ...]] = field(default_factory=dict)

    def paper(self, network: str, patch: int) -> float | None:
        return dict(zip(self.networks, self.published.get(patch, ()), strict=False)).get(network)


PROTOCOLS = {
    "caltech101": Protocol(
        "Caltech-101",
        n_train=15,
        n_splits=5,
        block_size=7,
        block_overlap=0.5,
        published={
            3: (58.59, 63.78, 50.33, 63.50, 55.69, 59.90),
            5: (57.55, 60.28, 47.27, 63.31, 55.43, 60.09),
            7: (56.12, 57.40, 47.08, 59.38, 54.06, 54.58),
        },
    ),
    "ucmerced": Protocol(
        "UC Merced",
        n_train=80,
        n_splits=5,
        block_size=8,
        block_overlap=0.6,
        published={
            3: (70.24, 79.05, 65.24, 73.33, 65.00, 66.67),
            5: (68.81, 70.71, 64.29, 67.14, 57.14, 58.81),
            7: (68.10, 67.62, 62.14, 63.10, 55.24, 56.90),
        },
    ),
    "gtfaces": Protocol(
        "Georgia Tech",
        n_train=10,
        n_splits=10,
        block_size=8,
        block_overlap=0,
        networks=SIX[::2],
        published={3: (100, 99.2, 99.2), 5: (100, 98.8, 99.2), 7: (100, 99.6, 99.2)},
    ),
    "rotated": Protocol(
        "Rotated faces",
        n_train=18,
        n_splits=5,
        block_size=8,
        block_overlap=0,
        published={
            3: (82.39, 77.12, 80.56, 74.17, 60.22, 47.77),
            5: (84.94, 79.17, 71.49, 68.61, 69.44, 61.66),
            7: (79.77, 76.94, 70.83, 65.56, 70.56, 63.61),
        },
    ),
    "curet": Protocol(
        "CUReT",
        n_train=23,
        n_splits=5,
        block_size=8,
        block_overlap=0.5,
        published={
            3: (96.94, 98.66, 92.28, 96.36, 90.71, 93.70),
            5: (97.81, 98.57, 95.60, 98.08, 95.60, 96.56),
            7: (98.05, 98.40, 96.29, 98.03, 96.03, 96.20),
        },
    ),
    # As for CUReT, a quarter of each class trains.
    "usptex": Protocol("USPTex", n_train=3, n_splits=5, block_size=8, block_overlap=0.5),
    # The PCANet paper's run (Chan et al.), at 0.66% error.
    "mnist": Protocol(
        "MNIST",
        n_train=None,
        n_splits=1,
        block_size=7,
        block_overlap=0.5,
        networks=("Grey PCANet-2",),
        published={7: (99.34,)},
    ),
}
