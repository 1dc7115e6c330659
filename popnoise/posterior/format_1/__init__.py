"""What only posteriors stored in format 1 need. It reproduces their numbers, so it is frozen."""
