"""The rule for known causes of bias: correct the result, or refuse unless the user accepts it."""

from collections.abc import Collection, Iterable

import numpy as np
from numpy.typing import ArrayLike

from popnoise.errors import BiasError, OptionError, near_matches
from popnoise.remarks import Remark, templates
from popnoise.spelling import option, option_name

MAX_BIAS_IN_STANDARD_ERRORS = 0.5
"""A bias of this size lowers the coverage of a 95% confidence interval to 92%."""


def is_material(bias: ArrayLike, standard_error: ArrayLike) -> bool:
    """Return whether any `bias` is large against its `standard_error`."""
    limit = MAX_BIAS_IN_STANDARD_ERRORS * np.asarray(standard_error)
    return bool(np.any(np.abs(bias) > limit))


def parse_accepted_codes(accept: str | Iterable[str] | None) -> tuple[str, ...]:
    """Return the remark codes of the option `accept`, which names none, one or several."""
    name = option_name("--accept")
    if accept is None:
        return ()
    if isinstance(accept, str):
        accept = [accept]
    if not isinstance(accept, Iterable):
        raise OptionError(f"{name} takes remark codes, not a {type(accept).__name__}.")
    codes = tuple(map(str, accept))
    for code in codes:
        if code not in templates():
            suggestion = near_matches(code, templates(), most=5)
            raise OptionError(f"{name} takes the code in a refusal, not {code!r}. {suggestion}")
    return codes


def require_accepted(remark: Remark, accept: Collection[str]) -> Remark:
    """Return `remark`, for use as a warning, if its code is in `accept`.

    Raises:
        BiasError: It is not. The text of `remark` must name the option that removes the cause.
    """
    if remark.code in accept:
        return remark
    override = option(f"--accept {remark.code}")
    raise BiasError(f"{remark} To get the result as it is, give {override}.", remark)
