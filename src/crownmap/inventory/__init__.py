"""Stem sizes, biomass, stand figures and gaps."""
