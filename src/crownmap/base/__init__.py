"""Errors, CRS rules, tables, files and progress: what every package needs."""
