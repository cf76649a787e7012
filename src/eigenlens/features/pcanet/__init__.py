"""The first paper: quaternion algebra, filter learning, hashing, histograms, and the networks."""
