"""This module makes evaluation rows with an unseen level score as in the finished model.

The model adds a constant for such a level, so that it lands on the mean prediction. Without the
same shift here, a run's metrics would differ from the model's.
"""

import numpy as np

from gpuboost.backends.structs import Nodes, Ring, Unseen, UnseenColumn
from gpuboost.engine.state import FitState
from gpuboost.features.categorical import CategoricalFamily
from gpuboost.features.pool import Pool

_LEAVES_SIDE_BY_SIDE = 1 << 14  # which bounds the scratch space of a column


def unseen_columns(categoricals: CategoricalFamily) -> list[UnseenColumn]:
    """Return the inputs in which some of this worker's evaluation rows need a shift."""
    dataset, n_rows = categoricals.dataset, len(categoricals.dataset.train)
    found = []
    for table in categoricals.shifted if dataset.evals else ():
        is_unseen = dataset.backend.get(categoricals.codes(table.input)[n_rows:]) >= table.size
        if is_unseen.any():
            found.append(UnseenColumn(table.input, table.size, n_rows + int(is_unseen.argmax())))
    return found


class UnseenRows:
    """Adds each tree's contribution to `model.ensemble.unseen_shifts`, on the device."""

    def __init__(self, columns: list[UnseenColumn], state: FitState, pool: Pool) -> None:
        self.state, self.pool = state, pool
        self.backend = backend = state.dataset.backend
        plan, n_columns = state.plan, len(columns)
        self._inputs = [column.input for column in columns]
        n_layers = max(1, min(plan.n_outputs, _LEAVES_SIDE_BY_SIDE // plan.n_leaves))
        self._unseen = Unseen(
            columns=backend.put(np.array(columns, np.int32)),
            codes=state.dataset.codes,
            made_from=backend.zeros((n_columns, len(plan.layout.features)), np.uint8),
            shifts=backend.zeros((n_columns, plan.n_outputs), np.float64),
            scratch=backend.zeros((n_columns, n_layers, plan.n_leaves, 3), np.float64),
            n_columns=n_columns,
            n_features=len(plan.layout.features),
            n_layers=n_layers,
        )

    def follow_pool(self) -> None:
        """Note which features are made from each column, which a refresh changes."""
        self.backend.overwrite(self._unseen.made_from, self.pool.made_from(self._inputs))

    def shift(self, nodes: Nodes, ring: Ring) -> None:
        """Shift the evaluation rows for the tree that has just been added."""
        models, draws = self.state.models, self.state.draws
        self.backend.shift_unseen(self._unseen, self.pool.matrix.bins, models, nodes, ring, draws)
