"""Decode, scale and resize images, and find those that are related."""
