"""Finding images that show the same thing, so that validation never sees one on each side.

Blobs with like codes suggest pairs, and laying one thumbnail over the other measures each. How
small a mismatch means "related" depends on the set: aligned faces all match rather well.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from eigenlens._core.jit import kernel
from eigenlens._core.parallel import map_chunks
from eigenlens._core.simd import count_bits
from eigenlens.images.alignment import match_points, mismatches
from eigenlens.images.keypoints import SIDE

_N_SORTINGS, _WINDOW = 6, 6
_VOTING_BITS = 16  # codes that differ in fewer bits than this vote for their pair of images
_MAX_ROUNDS = 6
_GLANCE, _SEARCH = (2, 6), (4, 3)  # pairs tried for each image, and blobs that must agree in each
_LIMITS = (0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32)
_GAP, _NO_MATCH = 3.0, 0.6
_MANY = 0.4  # of the images related, at which the rest are likely to be, and all are searched
_VAGUE_COST = 0.6  # of joining an image to a cluster that does not stand apart; else it gains 1
_WHOLE_CLASS = 0.9
_COPY_MISMATCH, _COPY_DRIFT, _COPY_LEVELS = 0.16, 0.5, 6.0  # the drift is in a thumbnail's pixels
_LINK = np.dtype([("pair", "i8", 2), ("mismatch", "f8"), ("is_copy", "?")])


class Relations(NamedTuple):
    """Which images belong together. Arrays have one row for each image.

    Attributes
    ----------
    groups : ndarray
        Equal for images to hold out together.
    copies : ndarray
        Equal for one picture, even if it was saved again, resized, flipped or turned upright.
    is_one_scene : ndarray of bool
        True where nearly all of a class overlaps, which leaves nothing to hold out.
    """

    groups: np.ndarray
    copies: np.ndarray
    is_one_scene: np.ndarray


def find_related(
    sketches: np.ndarray,
    labels: np.ndarray,
    digests: np.ndarray,
    groups: np.ndarray | None = None,
    n_jobs: int | None = 1,
) -> Relations:
    """Group the images. Given ``groups`` are trusted, and joined only by copies."""
    _, firsts, picture = np.unique(digests, return_index=True, return_inverse=True)
    sketches = sketches if np.array_equal(firsts, np.arange(len(digests))) else sketches[firsts]
    links, clusters = _link(sketches, labels[firsts], n_jobs)
    pairs = links["pair"]
    copies = _components(pairs[links["is_copy"]], len(firsts))[picture]
    tight = _components(pairs[links["mismatch"] < _LIMITS[1]], len(firsts))[picture]
    if groups is None:
        joined = _merge(clusters[picture], copies)
    else:
        # A picture in many groups, such as a blank tile, leaves them: it would chain them all.
        n_homes = np.bincount(np.unique(np.column_stack([copies, groups]), axis=0)[:, 0])
        joined = _merge(np.where(n_homes[copies] > 2, -1 - copies, groups), copies)
    is_one_scene = _fills_a_class(tight, labels)[tight] & ~_fills_a_class(joined, labels)[joined]
    return Relations(joined, _merge(copies, copies), is_one_scene & (groups is None))


def _link(sketches: np.ndarray, labels: np.ndarray, n_jobs: int | None) -> tuple[np.ndarray, ...]:
    """Measured pairs, and clusters. Each round seeks the likest images outside a grown cluster."""
    n = len(sketches)
    index = _BlobIndex(sketches)
    links, tried, clusters = np.empty(0, _LINK), np.empty(0, int), np.arange(n)
    is_open, (n_tries, least_agreeing) = np.ones(n, bool), _GLANCE
    for _ in range(_MAX_ROUNDS):
        pairs = index.suggest(clusters, n_tries * is_open, tried)
        tried = np.concatenate([tried, pairs @ [n, 1]])
        chunks = np.array_split(pairs, len(pairs) // 256 + 1)
        found = map_chunks(partial(_measure, sketches, least_agreeing), chunks, n_jobs=n_jobs)
        links = np.concatenate([links, *found])
        before, clusters = np.bincount(clusters)[clusters], _clusters(links, labels)
        is_open = np.bincount(clusters)[clusters] > before
        if (n_tries, least_agreeing) == _GLANCE and is_open.mean() > _MANY:
            is_open, (n_tries, least_agreeing) = np.ones(n, bool), _SEARCH
        if not is_open.any():
            break
    return links, clusters


class _BlobIndex:
    """All blobs, sorted by several choices of their bits, so that like codes are neighbours."""

    def __init__(self, sketches: np.ndarray) -> None:
        is_found = sketches["points"][..., 3] != 0
        self.owners = np.nonzero(is_found)[0].astype(np.int32)
        self.codes = sketches["codes"][is_found]
        self.angles, self.hands = (sketches["points"][..., i][is_found] for i in (2, 3))
        rng = np.random.default_rng(0)
        self.orders = []
        for _ in range(_N_SORTINGS):
            keys = _sorting_keys(self.codes, rng.permutation(64)[:24].astype(np.uint64))
            keys.sort()
            self.orders.append(keys.astype(np.uint32))

    def suggest(self, clusters: np.ndarray, quotas: np.ndarray, tried: np.ndarray) -> np.ndarray:
        """For each image, its quota of those from other clusters whose blobs vote for it most."""
        n, is_voter = len(clusters), quotas[self.owners] > 0
        likest, homes = np.full(len(self.codes), _VOTING_BITS << 32), clusters[self.owners]
        for order in self.orders:
            _update_likest(self.codes, order, homes, is_voter, likest)
        own = np.flatnonzero(likest >> 32 < _VOTING_BITS)
        other, weights = likest[own] & 0xFFFFFFFF, _VOTING_BITS - (likest[own] >> 32)
        own, other = np.minimum(own, other), np.maximum(own, other)
        keys, ballot = np.unique(
            self.owners[own].astype(int) * n + self.owners[other], return_inverse=True
        )
        # Votes add up only where they agree on the turn from one image to the other.
        turns = self.angles[other] - self.hands[own] * self.hands[other] * self.angles[own]
        votes = np.hypot(*(np.bincount(ballot, weights * f(turns)) for f in (np.cos, np.sin)))
        ranked = keys[np.argsort(-votes, kind="stable")]
        pairs = np.column_stack(np.divmod(ranked[~np.isin(ranked, tried)], n))
        return pairs[_are_among_first(pairs, quotas)]


@kernel
def _sorting_keys(codes: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """The chosen bits of each code, above its position."""
    keys = np.empty(len(codes), np.uint64)
    for i in range(len(codes)):
        key = np.uint64(0)
        for b in range(24):
            key = key << np.uint64(1) | codes[i] >> bits[b] & np.uint64(1)
        keys[i] = key << np.uint64(32) | np.uint64(i)
    return keys


@kernel
def _update_likest(
    codes: np.ndarray, order: np.ndarray, homes: np.ndarray, is_voter: np.ndarray, out: np.ndarray
) -> None:
    """Keep each voter's likest neighbour from another home: its distance, above its position."""
    sorted_codes, sorted_homes = codes[order], homes[order]
    best, places = np.full(len(order), _VOTING_BITS << 32), order.astype(np.int64)
    for gap in range(1, min(_WINDOW + 1, len(order))):
        n, next_codes, next_homes = len(order) - gap, sorted_codes[gap:], sorted_homes[gap:]
        for own, other in ((best, places[gap:]), (best[gap:], places)):
            for i in range(n):
                is_home = sorted_homes[i] == next_homes[i]
                distance = count_bits(sorted_codes[i] ^ next_codes[i]) + 64 * is_home
                own[i] = min(own[i], distance << 32 | other[i])
    for place, i in enumerate(order):
        if is_voter[i]:
            out[i] = min(out[i], best[place])


@kernel
def _are_among_first(pairs: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    kept = np.zeros(len(pairs), np.bool_)
    for k in range(len(pairs)):
        for image in pairs[k]:
            kept[k] |= quotas[image] > 0
            quotas[image] -= 1
    return kept


def _measure(sketches: np.ndarray, least_agreeing: int, pairs: np.ndarray) -> np.ndarray:
    """Links for those of the pairs that match at all."""
    warps = np.zeros((len(pairs), 2, 3))
    agrees = (
        match_points(sketches["points"][pairs], sketches["codes"][pairs], warps) >= least_agreeing
    )
    pairs, warps = pairs[agrees], warps[agrees]
    links = np.zeros(len(pairs), _LINK)
    links["pair"], links["mismatch"] = pairs, mismatches(sketches["thumbnail"][pairs], warps)
    views = np.rint(warps[:, :, :2])
    drift = np.abs(warps[:, :, :2] - views).sum(axis=2) * SIDE / 2 + np.abs(warps[:, :, 2])
    for k in np.flatnonzero(
        (links["mismatch"] < _COPY_MISMATCH) & (drift.max(axis=1) < _COPY_DRIFT)
    ):
        links["is_copy"][k] = _is_copy(sketches[pairs[k, 0]], sketches[pairs[k, 1]], views[k])
    return links[links["mismatch"] < _NO_MATCH]


def _is_copy(first: np.void, second: np.void, view: np.ndarray) -> bool:
    """Whether they agree in colour too, and everywhere, when ``view`` flips or turns the first."""

    def seen(image: np.ndarray) -> np.ndarray:
        across, down = np.where(view.sum(axis=1) < 0, -1, 1)
        return (image if view[0, 0] else image.swapaxes(0, 1))[::down, ::across]

    if np.abs(seen(first["colors"]) - second["colors"]).max() > _COPY_LEVELS:
        return False
    errors = seen(first["thumbnail"]) * first["step"] - second["thumbnail"] * second["step"]
    cells = errors.reshape(SIDE // 4, 4, -1).sum(axis=1).reshape(-1, 4).sum(axis=1) / 16
    return bool(np.ptp(cells) < 2 * _COPY_LEVELS)


def _clusters(links: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The clusters under the limit on mismatch at which most of them stand well apart.

    Lookalikes shade into each other at every limit, and are left single.
    """
    n, pairs = len(labels), links["pair"]
    mismatch = np.where(links["is_copy"], 0, links["mismatch"])
    best, best_score = _components(pairs[links["is_copy"]], n), 0.0
    for limit in _LIMITS:
        clusters = _components(pairs[mismatch < limit], n)
        ends = clusters[pairs[mismatch < _GAP * limit]]
        # A class that is all one cluster has lookalikes by nature: they are what it is told by.
        is_whole = _fills_a_class(clusters, labels)
        is_vague = is_whole.copy()
        is_vague[ends[ends[:, 0] != ends[:, 1]]] = True
        score = float((np.bincount(clusters) - 1) @ np.where(is_vague, -_VAGUE_COST, 1))
        if score > best_score:
            best, best_score = np.where(is_whole[clusters], np.arange(n), n + clusters), score
        elif best_score > _MANY * n / 2:  # where most have relatives, looser ones are believed too
            best = np.where(is_vague[clusters], best, best.max() + 1 + clusters)
    return best


def _fills_a_class(clusters: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each cluster, whether it holds nearly all of a class of several images."""
    counts = np.bincount(labels)
    keys, sizes = np.unique(clusters * len(counts) + labels, return_counts=True)
    cluster, label = np.divmod(keys, len(counts))
    return np.bincount(cluster, (sizes > _WHOLE_CLASS * counts[label]) & (sizes > 2)) > 0


def _components(pairs: np.ndarray, n_nodes: int) -> np.ndarray:
    links = sparse.coo_array((np.ones(len(pairs), bool), pairs.T), (n_nodes, n_nodes))
    return connected_components(links, directed=False)[1].astype(int)


def _merge(groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The finest grouping that keeps both together, numbered in order of appearance."""
    firsts = [np.unique(g, return_index=True, return_inverse=True) for g in (groups, others)]
    leaders = np.concatenate([first[inverse] for _, first, inverse in firsts])
    return _components(np.column_stack([np.tile(np.arange(len(groups)), 2), leaders]), len(groups))
