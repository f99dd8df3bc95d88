"""Naming crowns."""
