"""An infinite bound is a finding, so JSON spells it out: null already means "missing"."""

import math
from typing import Any

from popnoise.results import plain


def spelt_out(value: Any) -> Any:
    """As `plain`, with the text "Infinity" or "-Infinity" for an infinite number."""
    if isinstance(value, dict):
        return {str(key): spelt_out(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(spelt_out, value))
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return plain(value)
