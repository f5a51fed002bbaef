"""The searches for a ReLU network."""
