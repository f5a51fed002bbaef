"""A fitted model in library-free form: its columns, its trees or layers, and its rule for the label."""
