"""From users' arrays to cells that are checked, corrected and normalised."""
