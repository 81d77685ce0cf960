"""This module lists the families that a run draws its features from."""

from gpuboost.dataset.dataset import Dataset
from gpuboost.features.categorical import CategoricalFamily
from gpuboost.features.combination import CombinationFamily
from gpuboost.features.factors import Factors
from gpuboost.features.family import Family
from gpuboost.features.numeric import NumericFamily
from gpuboost.features.projection import ProjectionFamily
from gpuboost.features.rotated import Axes, RotationFamily
from gpuboost.problem.problem import Problem


class Families:
    """Builds the families of one dataset once, so that all runs on it share their work."""

    def __init__(self, problem: Problem, dataset: Dataset, batch_size: int) -> None:
        self._numerics = NumericFamily(problem, dataset.schema, dataset.binning)
        self._sparse = NumericFamily(problem, dataset.schema, dataset.sparse_binning)
        self._projections = ProjectionFamily(problem, dataset)
        self.categoricals = CategoricalFamily(problem, dataset, batch_size)
        self._factors = Factors(self._numerics, self.categoricals)
        self._axes = Axes(problem, dataset, self._numerics)

    def for_run(self, complexity: int, rotated: bool, max_bin: int) -> list[Family]:
        """Return a run's families, in the order of its bin matrix.

        `complexity` is the most columns in a combination. The refreshed families are built anew,
        since their slots depend on these settings.
        """
        families = [self._numerics, self.categoricals, self._projections]
        families.append(CombinationFamily(self._factors, complexity))
        if rotated:
            families.append(RotationFamily(self._axes, max_bin))
        return [*families, self._sparse]
