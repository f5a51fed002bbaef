"""VNN-LIB files, of versions 1 and 2."""
