"""A box and a margin as a question that backends answer."""
