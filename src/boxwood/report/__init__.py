"""One self-contained HTML page about a model and a table."""
