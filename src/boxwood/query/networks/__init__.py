"""Queries about ReLU networks, whose points are inputs."""
