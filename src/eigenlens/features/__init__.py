"""The extractors, which turn preprocessed images into features, and their weighted union."""
