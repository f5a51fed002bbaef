"""The incomplete backends for networks: PGD finds, and alpha-CROWN proves."""
