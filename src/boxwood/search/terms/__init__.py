"""The searches of a model with linear terms, whose points are inputs and not cells.

On a box, a term is at most its highest value in each cell, so for one condition it is one more tree, and the
backend's "none" is safe. Where the backend finds cells, a small linear program looks for an input in them.
If there is none, its multipliers give a further condition that rules those cells out, or the box is halved.
"""
