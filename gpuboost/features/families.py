"""The families that a run draws its features from."""

from gpuboost.dataset.dataset import Dataset
from gpuboost.features.categorical import Categoricals
from gpuboost.features.combination import Combinations
from gpuboost.features.factors import Factors
from gpuboost.features.family import Family
from gpuboost.features.numeric import Numerics
from gpuboost.features.projection import Projections
from gpuboost.features.rotated import Axes, Rotations
from gpuboost.problem.problem import Problem


class Families:
    """Keeps what the runs on one dataset can share."""

    def __init__(self, problem: Problem, dataset: Dataset, batch_size: int) -> None:
        self._numerics = Numerics(problem, dataset.schema, dataset.binning)
        self._sparse = Numerics(problem, dataset.schema, dataset.sparse_binning)
        self._projections = Projections(problem, dataset)
        self.categoricals = Categoricals(problem, dataset, batch_size)
        self._factors = Factors(self._numerics, self.categoricals)
        self._axes = Axes(problem, dataset, self._numerics)

    def for_run(self, complexity: int, rotated: bool, max_bin: int) -> list[Family]:
        families = [self._numerics, self.categoricals, self._projections]
        families.append(Combinations(self._factors, complexity))
        if rotated:
            families.append(Rotations(self._axes, max_bin))
        return [*families, self._sparse]
