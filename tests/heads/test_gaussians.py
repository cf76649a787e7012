import numpy as np

from eigenlens.heads.gaussians import MixtureGaussians, Moments, ZoneGaussians

RNG = np.random.default_rng(0)
EVEN = np.ones(3, np.float32)


def fitted(kind, cells):
    start = kind.start(cells, np.arange(len(cells)))
    return start.refitted(Moments.total(map(start.moments, np.array_split(cells, 3))), EVEN)


def test_zones_learn_each_cells_mean_and_their_own_spread():
    means, spreads = 5 * RNG.normal(size=(8, 12, 3)), np.ones((8, 12, 1))
    spreads[4:, 8:] = 3
    cells = (means + spreads * RNG.normal(size=(400, 8, 12, 3))).astype(np.float32)
    model = fitted(ZoneGaussians, cells)
    assert model.whiteners.shape == (2, 3, 3, 3)
    np.testing.assert_allclose(model.means, cells.mean(axis=0), atol=1e-4)
    # A step of 1 is far in a narrow zone and near in the wide one, less some shrinking.
    distances = model.distances(model.means[None] + np.float32([1, 0, 0]))[0]
    np.testing.assert_allclose(distances * spreads[..., 0], 1, atol=0.16)


def test_a_mixture_knows_each_kind_anywhere_but_not_what_lies_between():
    kinds = np.float32([[0, 0, 0], [30, 30, 0], [0, 30, 30]])
    cells = kinds[RNG.integers(3, size=(60, 8, 8))] + RNG.normal(size=(60, 8, 8, 3))
    cells = cells.astype(np.float32)
    probes = np.vstack([kinds, kinds.mean(axis=0)])[None, None]
    *known, between = fitted(MixtureGaussians, cells).distances(probes)[0, 0]
    assert max(known) < 2 < 10 < between


def test_no_component_stands_for_a_single_image():
    cells = RNG.normal(size=(6, 8, 8, 3)).astype(np.float32)
    cells[0] += 100
    assert fitted(MixtureGaussians, cells).means.max() < 90
