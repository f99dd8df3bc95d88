"""Field data: stems into labels, trees to visit, and checks of a map."""
