"""Closed-form noise estimates after Fu and Pachter (2016), with intervals and planning."""
