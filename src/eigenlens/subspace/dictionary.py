"""K-SVD (Aharon, Elad and Bruckstein), with atoms as rows."""

import numpy as np

from eigenlens.subspace.span import principal_axes, unit_rows


def dictionary_span(rows: np.ndarray, n_atoms: int, n_nonzero: int | None) -> np.ndarray:
    """An orthonormal basis of a K-SVD dictionary's span, which is all that ``D D^+`` depends on.

    If a sample may use every atom, K-SVD's optimum is the truncated SVD, so it need not iterate.
    """
    atoms = principal_axes(rows)[:n_atoms]
    if n_nonzero is None or n_nonzero >= len(atoms):
        return atoms
    return principal_axes(ksvd(rows, atoms, n_nonzero))


def ksvd(rows: np.ndarray, atoms: np.ndarray, n_nonzero: int, n_sweeps: int = 10) -> np.ndarray:
    """Improve unit ``atoms`` so that ``n_nonzero`` of them reconstruct each row."""
    atoms = atoms.copy()
    for sweep in range(1, n_sweeps + 1):
        codes = sparse_codes(rows, atoms, n_nonzero)
        residuals = rows - codes @ atoms
        for index, atom in enumerate(atoms):
            users = np.flatnonzero(codes[:, index])
            if len(users) == 0:
                continue
            unexplained = residuals[users] + np.outer(codes[users, index], atom)
            for strongest in principal_axes(unexplained)[:1]:
                atom[:] = strongest
            residuals[users] = unexplained - np.outer(unexplained @ atom, atom)
        if sweep % 3 == 0 and sweep + 3 <= n_sweeps:  # a new atom needs sweeps to settle
            _replace_idle_atom(atoms, codes, residuals)
    return atoms


def _replace_idle_atom(atoms: np.ndarray, codes: np.ndarray, residuals: np.ndarray) -> None:
    """Point a little-used or repeated atom at the worst residual, to leave a local minimum."""
    repeated = np.abs(np.triu(atoms @ atoms.T, 1)).max(axis=0) > 0.9
    uses = np.count_nonzero(codes, axis=0)
    idle = np.flatnonzero(repeated | (uses < uses.mean() / 2))
    worst = residuals[[np.linalg.norm(residuals, axis=1).argmax()]]
    if len(idle) and worst.any():
        atoms[idle[0]] = unit_rows(worst)[0]


def sparse_codes(rows: np.ndarray, atoms: np.ndarray, n_nonzero: int) -> np.ndarray:
    """Orthogonal matching pursuit, on all the rows at once."""
    gram = atoms @ atoms.T + 1e-10 * np.eye(len(atoms))
    products = rows @ atoms.T
    codes = np.zeros_like(products)
    chosen = np.empty((len(rows), 0), dtype=np.intp)
    for _ in range(n_nonzero):
        matches = np.abs(products - codes @ gram)
        np.put_along_axis(matches, chosen, -1, axis=1)
        chosen = np.column_stack([chosen, matches.argmax(axis=1)])
        targets = np.take_along_axis(products, chosen, axis=1)[..., None]
        weights = np.linalg.solve(gram[chosen[:, :, None], chosen[:, None, :]], targets)
        np.put_along_axis(codes, chosen, weights[..., 0], axis=1)
    return codes
