"""Metrics, matching and spatial folds: pure functions of arrays and tables."""
