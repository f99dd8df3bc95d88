"""Finding crowns, and training the network that does."""
