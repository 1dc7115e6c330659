"""Which combinations of parameters an ODE and its observations identify in one cell."""
