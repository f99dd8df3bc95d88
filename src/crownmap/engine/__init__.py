"""Tiles, steps, one store of results, and executors. It knows nothing of trees."""
