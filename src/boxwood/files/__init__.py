"""Tables on disk: reading them for a model, and writing results."""
