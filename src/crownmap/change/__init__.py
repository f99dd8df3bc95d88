"""Two dates compared: what lies under each crown at both, each tree's fate, and the stand's figures."""
