"""Classifiers on feature matrices, and their calibration."""
