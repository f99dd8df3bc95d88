"""Find, pair and read sensor files."""
