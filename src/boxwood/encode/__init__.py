"""Queries as MILPs and SMT formulas. Nothing here imports a solver."""
