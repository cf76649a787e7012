"""The rivals get a head that is fit to be beaten."""

import numpy as np
from sklearn.datasets import make_circles
from synthetic_images import blobs

from benchmarks.rivals.frozen import best_head


def test_the_head_is_linear_or_curved_as_the_classes_need():
    (X, y), (new, truth) = blobs(60, 80, distance=6), blobs(90, 80, distance=6, seed=1)
    assert np.mean(best_head(X, y)(new) == truth) > 0.9
    points, _ = make_circles(400, noise=0.05, random_state=0)
    quadrants = points.prod(axis=1) > 0
    assert np.mean(best_head(points[:200], quadrants[:200])(points[200:]) == quadrants[200:]) > 0.9
