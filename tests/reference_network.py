"""Equations 5 to 12 of the QPCANet paper, and the real PCANet: slow, in float64, and written
without the package. A quaternion is a last axis of length 4: S, I, J, K.
"""

import math
from fractions import Fraction

import numpy as np


def hamilton(p, q):
    a, b, c, d = np.moveaxis(p, -1, 0)
    e, f, g, h = np.moveaxis(q, -1, 0)
    return np.stack(
        [
            a * e - b * f - c * g - d * h,
            a * f + b * e + c * h - d * g,
            a * g - b * h + c * e + d * f,
            a * h + b * g - c * f + d * e,
        ],
        axis=-1,
    )


def conjugate(q):
    return q * np.array([1, -1, -1, -1])


def as_quaternions(images):
    """Equation 5: a pixel is 0 + Ri + Gj + Bk."""
    return np.concatenate([np.zeros((*images.shape[:-1], 1)), images], axis=-1)


def centred_patches(image, k1, k2):
    """Equation 6: each patch wholly inside, less its mean: (rows, columns, taps, parts)."""
    rows, columns = image.shape[0] - k1 + 1, image.shape[1] - k2 + 1
    taps = [image[i : i + rows, j : j + columns] for i in range(k1) for j in range(k2)]
    patches = np.stack(taps, axis=2).astype(np.float64)
    return patches - patches.mean(axis=2, keepdims=True)


def all_patches(maps, k1, k2):
    patches = np.stack([centred_patches(image, k1, k2) for image in maps])
    return patches.reshape(-1, *patches.shape[3:])


def quaternion_covariance(maps, k1, k2):
    """Equation 7: (taps, taps, 4)."""
    patches = all_patches(maps, k1, k2)
    return np.stack(
        [hamilton(patches[:, [t]], conjugate(patches)).mean(axis=0) for t in range(k1 * k2)]
    )


def real_covariance(maps, k1, k2):
    patches = all_patches(maps, k1, k2)
    patches = patches.reshape(len(patches), -1)
    return patches.T @ patches / len(patches)


def with_positive_lead(w, taps):
    """``w`` or ``-w``: the first tap at least half the largest in magnitude becomes positive."""
    return w * np.sign(next(tap for tap in taps if abs(tap) >= abs(taps).max() / 2))


def with_fixed_phase(w):
    """The ``w u`` whose real part, ``w . conj(u)``, holds the most energy."""
    turned = hamilton(w, conjugate(np.linalg.eigh(w.T @ w)[1][:, -1]))
    return with_positive_lead(turned, turned[:, 0])


def quaternion_bank(maps, n_filters, k1, k2):
    """Equations 8 and 9, for distinct eigenvalues, through the real 4n x 4n representation."""
    covariance = quaternion_covariance(maps, k1, k2)
    n = k1 * k2
    acting = np.stack([hamilton(covariance, unit) for unit in np.eye(4)], axis=-1)
    values, vectors = np.linalg.eigh(acting.transpose(0, 2, 1, 3).reshape(4 * n, 4 * n))
    chosen = [4 * n - 1 - 4 * index for index in range(n_filters)]
    bank = [with_fixed_phase(vectors[:, index].reshape(n, 4)) for index in chosen]
    return np.reshape(bank, (n_filters, k1, k2, 4)), values[chosen]


def real_bank(maps, n_filters, k1, k2):
    values, vectors = np.linalg.eigh(real_covariance(maps, k1, k2))
    bank = [with_positive_lead(w, w) for w in vectors.T[::-1][:n_filters]]
    return np.reshape(bank, (n_filters, k1, k2, -1)), values[::-1][:n_filters]


def respond(image, w, quaternion):
    """Equation 10: each mean-removed patch of the zero-padded image, projected on ``w``."""
    k1, k2, n_parts = w.shape
    padded = np.pad(image, [((k1 - 1) // 2, k1 // 2), ((k2 - 1) // 2, k2 // 2), (0, 0)])
    patches, taps = centred_patches(padded, k1, k2), w.reshape(-1, n_parts).astype(np.float64)
    if quaternion:
        return hamilton(conjugate(taps), patches).sum(axis=2)
    return (taps * patches).sum(axis=(2, 3))[..., None]


def feature_maps(image, banks, quaternion):
    """Each stage's maps, (maps, H, W, parts), with the first stage's filters slowest."""
    stages = [[image]]
    for bank in banks:
        stages.append(np.array([respond(m, w, quaternion) for m in stages[-1] for w in bank]))
    return stages[1:]


def learn(images, n_filters, patch_sizes, quaternion):
    """Each stage's bank and eigenvalues."""
    maps, banks, eigenvalues = images, [], []
    for count, (k1, k2) in zip(n_filters, patch_sizes, strict=True):
        if banks:
            maps = [respond(m, w, quaternion) for m in maps for w in banks[-1]]
        bank, values = (quaternion_bank if quaternion else real_bank)(maps, count, k1, k2)
        banks.append(bank)
        eigenvalues.append(values)
    return banks, eigenvalues


def codes(image, banks, quaternion):
    """Equation 11: (parent maps, H, W, parts)."""
    threshold = max(1e-3, 1e-4 * math.prod(math.sqrt(b.shape[1] * b.shape[2]) for b in banks))
    maps = feature_maps(image, banks, quaternion)[-1]
    bits = (maps > threshold).reshape(-1, len(banks[-1]), *maps.shape[1:])
    return sum(bits[:, index] * 2**index for index in range(len(banks[-1])))


def block_starts(length, size, overlap):
    stride = max(1, math.floor((1 - Fraction(str(overlap))) * size + Fraction(1, 2)))
    return range(0, length - size + 1, stride)


def block_histograms(image_codes, n_bins, block, overlap):
    """Equation 12: (parent maps, parts, blocks row by row, bins)."""
    n_maps, height, width, n_parts = image_codes.shape
    histograms = [
        np.bincount(plane[top : top + block[0], left : left + block[1]].ravel(), minlength=n_bins)
        for parent in image_codes
        for plane in np.moveaxis(parent, -1, 0)
        for top in block_starts(height, block[0], overlap)
        for left in block_starts(width, block[1], overlap)
    ]
    return np.reshape(histograms, (n_maps, n_parts, -1, n_bins)).astype(np.float64)


def pyramid(image_codes, n_bins, block, overlap):
    """Each bin's maximum over the blocks centred in each of 16 + 4 + 1 cells, at unit length."""
    histograms = block_histograms(image_codes, n_bins, block, overlap)
    _, height, width, _ = image_codes.shape
    centres = np.array(
        [
            ((top + block[0] / 2) / height, (left + block[1] / 2) / width)
            for top in block_starts(height, block[0], overlap)
            for left in block_starts(width, block[1], overlap)
        ]
    )
    cells = [
        histograms[:, :, (np.floor(centres * side) == cell).all(axis=1)].max(axis=2, initial=0)
        for side in (4, 2, 1)
        for cell in np.ndindex(side, side)
    ]
    pooled = np.stack(cells, axis=2)
    return pooled / np.linalg.norm(pooled)
