"""Updating a model from a few local trees, without its training data."""
