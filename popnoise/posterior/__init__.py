"""The posterior of the hierarchical model. The only part of popnoise that imports PyMC."""

from popnoise.posterior import cache  # noqa: F401
