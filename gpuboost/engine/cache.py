"""The cache keeps what all runs on one dataset share, and plans each of them."""

from gpuboost.backends.structs import Rows, UnseenColumn
from gpuboost.dataset.dataset import Dataset
from gpuboost.engine.memory import fitting_plan
from gpuboost.engine.plan import Plan
from gpuboost.engine.planning import make_plan, usual_batch_size
from gpuboost.engine.rows import device_rows
from gpuboost.engine.settings import Settings
from gpuboost.engine.unseen import unseen_columns
from gpuboost.features.families import Families
from gpuboost.features.family import Family
from gpuboost.problem.problem import Problem
from gpuboost.runtime.threads import lazy

ERAS = 6  # the bins of a date's instant, where trees may not split on it finely


class DatasetCache:
    """Holds a dataset with what all runs on it share: its families and its rows on the device."""

    def __init__(self, problem: Problem, dataset: Dataset) -> None:
        self.problem, self.dataset = problem, dataset
        self.families = Families(problem, dataset, usual_batch_size(dataset))

    @lazy
    def rows(self) -> Rows:
        """The targets and weights, on the device."""
        return device_rows(self.problem, self.dataset)

    @lazy
    def unseen_columns(self) -> list[UnseenColumn]:
        """The categorical inputs in which evaluation rows have levels unseen in training."""
        return unseen_columns(self.families.categoricals)

    @lazy
    def in_eras(self) -> "DatasetCache":
        """The same dataset, with each date's instant binned too coarsely to memorise a week."""
        instants = self.dataset.schema.instant_inputs
        return DatasetCache(self.problem, self.dataset.coarsened(instants, ERAS))

    def plan(self, settings: Settings, n_metric_sums: int = 1) -> tuple[Plan, list[Family]]:
        """Return the plan and the families of a run. Raise a MemoryError if the run cannot fit."""
        wanted = settings.max_ctr_complexity, settings.rotated_splits, settings.max_bin
        families = self.families.for_run(*wanted)
        plan = make_plan(self.problem, self.dataset, settings, families, n_metric_sums)
        n_fixed = sum(len(slot) for one in families if not one.is_refreshed for slot in one.slots)
        plan = fitting_plan(self.problem, self.dataset, plan, n_fixed)
        if plan.batch_size != self.families.categoricals.batch_size:  # memory is short
            families = Families(self.problem, self.dataset, plan.batch_size).for_run(*wanted)
        return plan, families
