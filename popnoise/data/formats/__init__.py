"""One file format each, from its bytes to its tables."""
