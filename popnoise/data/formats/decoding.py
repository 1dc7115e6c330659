"""From bytes in any usual encoding to UTF-8."""

import numpy as np

# Tried in order, after any byte-order mark. Latin-1 takes any bytes, so numbers always survive.
ENCODINGS = ["utf-8", "cp1252", "cp932", "latin-1"]


def as_utf8(data: bytes) -> bytes:
    if np.frombuffer(data, np.int8).min(initial=0) >= 0:  # ASCII, which is UTF-8 as it stands
        return data
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=ENCODINGS)
    if decoded.original_encoding == "utf-8":
        return decoded.markup
    return (decoded.unicode_markup or "").encode()
