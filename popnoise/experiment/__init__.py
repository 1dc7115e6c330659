"""Whole experiments: noise in every group of cells, and conditions compared."""
