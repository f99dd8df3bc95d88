"""Mapping areas of any size, tile by tile."""
