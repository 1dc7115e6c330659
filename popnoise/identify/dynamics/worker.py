"""Run symident on the JSON of standard input. In a process of its own, it can be stopped."""

import json
import sys
import warnings
from typing import Any

SECONDS = 10  # for closed forms; a direction that has none by then gets no generator


def detect(arguments: dict[str, Any]) -> dict[str, Any]:
    import symident

    control = symident.reconst_control(timeout=SECONDS)
    found = symident.detect(symident.Model(**arguments), reconstruct=True, control=control)
    return {
        "coordinates": found.info["coordinates"],
        "generators": [each.generator for each in found.symmetries],
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("\n" + json.dumps(detect(json.load(sys.stdin))))
