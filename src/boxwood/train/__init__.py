"""Trees and forests that are fitted for the worst case."""
