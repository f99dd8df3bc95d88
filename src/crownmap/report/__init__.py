"""Figures and the HTML pages."""
