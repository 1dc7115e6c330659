"""Write results to disk. Nothing here computes."""
