"""Naming trees at sites that were never trained on: the classes of the place, and spectra from many flights."""
