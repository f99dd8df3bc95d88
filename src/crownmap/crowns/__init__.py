"""The crown table, its files, and taxonomy."""
