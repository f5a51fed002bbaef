"""Formulas on columns: their parser, their values, and the search for inputs that meet them."""
