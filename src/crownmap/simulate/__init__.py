"""Simulated stands with planted answers, and the demo."""
