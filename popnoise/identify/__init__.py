"""What a population's outputs say about parameters that no single cell reveals (Text S5)."""
