"""Everything that the likelihood of the cells' counts consists of."""

from dataclasses import dataclass
from typing import Self

from popnoise.cells.prepared import Cells
from popnoise.posterior.mixture.design import PredictorDesign, build_design
from popnoise.posterior.mixture.grid import BinGrid
from popnoise.posterior.mixture.observations import Observations, count_cells
from popnoise.posterior.mixture.quadrature import Quadrature, prune_tables
from popnoise.posterior.mixture.reporters import Family, select_family


@dataclass(frozen=True, eq=False)
class CellLikelihood:
    grid: BinGrid
    family: Family
    observations: Observations
    quadrature: Quadrature
    design: PredictorDesign

    @classmethod
    def from_grid(cls, cells: Cells, grid: BinGrid) -> Self:
        family = select_family(grid, cells.single)
        tables = family.compute_tables()
        observations = count_cells(cells, grid)
        design = build_design(grid, observations, tables, cells.single)
        quadrature = prune_tables(tables, grid.largest_log_variance_ratio)
        return cls(grid, family, observations, quadrature, design)
