"""Default priors, and users' replacements for them."""

import copy
from collections.abc import Mapping
from typing import Any

import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pymc.printing import str_for_dist
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from popnoise.errors import OptionError, require_choice

type Priors = Mapping[str, TensorVariable[Any, Any]]
"""Distributions by parameter name, made as in `pm.HalfNormal.dist(0.5)`."""


def register(defaults: Priors, chosen: Priors | None) -> dict[str, TensorVariable[Any, Any]]:
    """Add each parameter to the current model, under the user's prior where there is one."""
    for name, prior in (chosen or {}).items():
        require_choice("A prior's name", name, defaults)
        op = getattr(getattr(prior, "owner", None), "op", None)
        if not hasattr(op, "ndim_supp") or prior.ndim or prior.name or "float" not in prior.dtype:
            raise OptionError(
                f"The prior for {name} must be a continuous, scalar PyMC distribution made with "
                f".dist(), such as pm.HalfNormal.dist(0.5), not {prior!r}."
            )
    model = pm.modelcontext(None)
    variables = {}
    for name, default in defaults.items():
        prior = _promote_to_float64((chosen or {}).get(name, default))
        variables[name] = model.register_rv(change_dist_size(prior, default.type.shape), name)
    return variables


def _promote_to_float64(prior: TensorVariable[Any, Any]) -> TensorVariable[Any, Any]:
    """Rebuild a distribution that was made under `floatX=float32`.

    A symbolic distribution has no `dtype` of its own, and `change_dist_size` rebuilds it.
    """
    node: Any = prior.owner
    if prior.dtype == "float64" or not isinstance(node.op, RandomVariable):
        return prior
    op = copy.copy(node.op)
    op.dtype = "float64"
    return op.make_node(*node.inputs).default_output()


def describe(model: pm.Model) -> dict[str, str]:
    """Each prior as text, such as "Normal(0, 1)". Gamma shows its scale, not its rate."""
    described = {}
    for rv in model.free_RVs:
        text = str_for_dist(rv)
        if "<constant>" in text:  # PyMC prints no parameter that it had to compute
            values = (
                v.eval(mode="FAST_COMPILE").flat[0] for v in rv.owner.op.dist_params(rv.owner)
            )
            text = f"{text.split('(')[0]}({', '.join(f'{value:.3g}' for value in values)})"
        described[rv.name] = text.split(" ~ ", 1)[1]
    return described
