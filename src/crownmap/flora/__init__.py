"""Taxonomy, names, and what grows where."""
