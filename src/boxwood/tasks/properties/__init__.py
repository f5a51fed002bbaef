"""Properties of all the inputs of a domain: monotonicity, invariance, largest effects and agreement."""
