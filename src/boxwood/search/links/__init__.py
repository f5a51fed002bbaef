"""Derived columns and constraints in a search.

Backends see a derived column as any other, with the range that its formula may take on the box. So "none"
stays safe, but a point may be one that no input gives. Such a point is ruled out with all that fail for the
same reason, and the backend is asked again, as in DPLL(T).
"""
