"""Quaternion algebra, filter learning, compiled kernels, pooling, and the networks."""
