"""The learned detector. Only `network`, `samples` and `training` need PyTorch."""
