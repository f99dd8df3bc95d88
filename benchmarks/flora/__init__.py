"""The parts of build_flora.py."""
