"""From users' files to arrays of cells."""
