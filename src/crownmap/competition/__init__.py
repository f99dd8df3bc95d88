"""Scoring files as the competition does, and writing its submissions."""
