"""The default classifier: spectral statistics, learnt experts, and the correction for a new site."""
