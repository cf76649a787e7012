"""Scores, suspect labels and cautions."""
