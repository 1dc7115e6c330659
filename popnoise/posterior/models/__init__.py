"""The hierarchical models, one to a class, and their parts."""
