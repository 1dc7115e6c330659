"""What could make an estimate mislead."""
