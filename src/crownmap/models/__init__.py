"""The model file format and the bundled models."""
