"""The default's features, with no labels and no head."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from eigenlens._core.matrix import StackedMatrix
from eigenlens._core.state import Saveable, expect_type
from eigenlens.features.base import as_output, feature_names, with_image_tags
from eigenlens.features.union import WeightedUnion
from eigenlens.images.scan import Scan, scan
from eigenlens.models.planning import Planner, share_run_time
from eigenlens.models.recipes import Recipe

_WEIGHING_SAMPLE = 1024


class ImageFeatures(TransformerMixin, BaseEstimator, Saveable):
    """Turn images of any size into rows of features, for search, clustering or your own model.

    >>> rows = ImageFeatures().fit_transform(paths)  # doctest: +SKIP

    The features are weighed to a total variance of 1, so distances between rows mean something.

    Parameters
    ----------
    features : extractor, scikit-learn transformer, or list of those, optional
        Blended in equal shares. By default the features are a recipe's.
    recipe : str or Recipe, optional
        As for `ImageClassifier`. With no labels to select by, the default is "texture".
    image_size : int or (height, width), optional
        The working size. By default it follows the images.
    bands : list of int, optional
        The channels to use, counted from 1. By default, all.
    n_jobs : int, default=-1
        Threads; -1 is every core.
    device : str, default="cpu"
        "cuda" computes the networks' codes with PyTorch on a GPU.

    Attributes
    ----------
    recipe_ : Recipe or None
    union_ : WeightedUnion
        The preprocessor, and the fitted ``extractors`` with their ``sizings``.
    """

    def __init__(
        self,
        *,
        features: Any = None,
        recipe: str | Recipe | None = None,
        image_size: int | tuple[int, int] | None = None,
        bands: Any = None,
        n_jobs: int | None = -1,
        device: str = "cpu",
    ) -> None:
        self.features = features
        self.recipe = recipe
        self.image_size = image_size
        self.bands = bands
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the filters and the weights.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths
        y : ignored

        Returns
        -------
        self
        """
        self._fit(self._scan(X), transforms=False)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit` and `transform`, with each image's features extracted once."""
        return as_output(self.fit_matrix(self._scan(X)))

    def fit_matrix(self, found: Scan) -> StackedMatrix:
        """Fit on scanned images, and return their features in compact form.

        :meta private:
        """
        return self._fit(found, transforms=True)

    def transform(self, X: Any) -> Any:
        """The features of images.

        Parameters
        ----------
        X : array (n, H, W) or (n, H, W, C), or sequence of arrays, PIL images or paths

        Returns
        -------
        features : float32 ndarray of shape (n, n_features)
            A CSR matrix if it holds histograms of small blocks.
        """
        check_is_fitted(self)
        share_run_time(self, self.union_)
        return as_output(self.union_.extract_all(self.union_.preprocessor.source(X), self.n_jobs))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names "imagefeatures0", "imagefeatures1" and so on, of shape (n_features,)."""
        check_is_fitted(self)
        return feature_names(self, self.union_.of_example().shape[1])

    def check_state(self) -> None:
        expect_type("the recipe", self.recipe_, Recipe | None)
        expect_type("the features", self.union_, WeightedUnion)

    def __sklearn_tags__(self) -> Any:
        return with_image_tags(super().__sklearn_tags__())

    def _scan(self, X: Any) -> Scan:
        return scan(Planner(self).source(X), n_jobs=self.n_jobs)

    def _fit(self, found: Scan, transforms: bool) -> StackedMatrix:
        plan = Planner(self).plan(found.in_content_order(), may_select=False)
        ((start, weights),) = plan.starts.items()
        rows = np.argsort(found.digests, kind="stable")[:_WEIGHING_SAMPLE]
        source = found.source if transforms else found.source.take(rows)
        features = plan.union.extract_all(source, self.n_jobs)
        sample = features.take(rows) if transforms else features
        self.union_ = plan.union.weighed(sample, [*weights.values()])
        self.recipe_ = plan.recipe(start, weights)
        return self.union_.reweigh(features)
