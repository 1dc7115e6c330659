"""Draw results. Nothing here computes."""
