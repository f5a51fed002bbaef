"""Companions to verification: which predictions to believe, and a readable tree for a black box."""
