"""From tables and boxes to questions about cells, and from a cell back to an input."""
