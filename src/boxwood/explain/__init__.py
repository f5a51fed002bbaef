"""Companions to verification: which predictions to believe, and one readable tree for a black box."""
