"""Small synthetic scenes with their labels, and the files that a GIS would hold them in."""

import json
from functools import cache

import numpy as np
import pytest

from eigenlens import SceneClassifier

NAMES = ["field", "forest", "water"]
CRS, WEST, NORTH, PIXEL = "EPSG:32633", 500_000, 4_000_000, 10


def landscape(shape=(96, 120), seed=0, patch=24):
    """A four-band uint16 scene in square patches, and its classes, counted from 1."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape)
    truth = ((y // patch + x // patch + seed) % 3 + 1).astype(np.uint8)
    spectra = np.array([[900, 1100, 1300, 2400], [400, 700, 500, 3300], [700, 600, 400, 200]])
    return (spectra[truth - 1] * rng.normal(1, 0.05, (*shape, 4))).astype(np.uint16), truth


@cache
def scene_model(window_size=32):
    scene, truth = landscape((48, 72))
    return SceneClassifier(window_size=window_size).fit(scene, truth, class_names=["", *NAMES])


def geo():
    """rasterio, or a skip."""
    pytest.importorskip("pyogrio")
    return pytest.importorskip("rasterio")


def write_raster(path, pixels, *, crs=CRS, transform=None, driver="GTiff", **options):
    rasterio, pixels = geo(), np.atleast_3d(pixels)
    if "gcps" not in options:
        options["transform"] = rasterio.Affine(*(transform or (PIXEL, 0, WEST, 0, -PIXEL, NORTH)))
    height, width, n_bands = pixels.shape
    with rasterio.open(
        path, "w", driver, width, height, n_bands, crs, dtype=pixels.dtype, **options
    ) as file:
        file.write(np.moveaxis(pixels, 2, 0))
    return path


def square(top, left, side):
    """A polygon over those pixels."""
    corners = [(0, 0), (0, side), (side, side), (side, 0), (0, 0)]
    ring = [[WEST + PIXEL * (left + x), NORTH - PIXEL * (top + y)] for y, x in corners]
    return {"type": "Polygon", "coordinates": [ring]}


def write_shapes(path, shapes, *, crs=CRS, field="class", **options):
    """(geometry, class) pairs, in the format that the name asks for."""
    geo()
    from pyogrio import raw

    features = [
        {"type": "Feature", "geometry": geometry, "properties": {"n": n, field: label}}
        for n, (geometry, label) in enumerate(shapes)
    ]
    text = json.dumps({"type": "FeatureCollection", "features": features})
    about, _, geometry, values = raw.read(text.encode())
    kind = about["geometry_type"]
    raw.write(str(path), geometry, values, about["fields"], crs=crs, geometry_type=kind, **options)
    return path


def patches(truth, side=8):
    """A polygon in the middle of each patch of a `landscape`, with its class."""
    return [
        (square(top, left, side), NAMES[truth[top, left] - 1])
        for top in range(8, truth.shape[0], 24)
        for left in range(8, truth.shape[1], 24)
    ]
