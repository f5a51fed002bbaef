"""The backends for networks: PGD finds, alpha-CROWN proves, and branch and bound does both."""
