"""Queries about trees, whose points are cells."""
