"""The searches for a pair of models, or for one model on a pair of inputs."""
