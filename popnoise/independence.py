"""What reading files and checking arrays both need to know of clusters."""

MIN_CLUSTERS = 3
