"""LightGBM: its objects, its text files and its JSON dumps."""
