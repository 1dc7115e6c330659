"""Noise of every gene, from the counts of its two alleles in single cells."""
