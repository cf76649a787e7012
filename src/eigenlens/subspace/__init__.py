"""Qiu and Sapiro's low-rank transform, and the trees, forests and clustering built on it.

Samples are rows here, so the paper's ``T Y`` is ``X @ T.T``.
"""
