"""The parts of build_traits.py."""
