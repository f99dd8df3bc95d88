"""Whole jobs: mapping, training, labelling, benchmarks, submissions, downloads and the demo."""
