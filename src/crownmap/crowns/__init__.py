"""The crown table: its columns and its files."""
