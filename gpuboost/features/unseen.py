"""Keeping the evaluation rows that have an unseen level where the finished model will put them."""

import numpy as np

from gpuboost.boosting.state import FitState
from gpuboost.features.categorical import Categoricals
from gpuboost.features.matrix import BinMatrix
from gpuboost.features.pool import Pool
from gpuboost.model.trees import Trees


def unseen_rows(categoricals: Categoricals, least_share: float) -> dict[int, np.ndarray]:
    """By column, which of this worker's evaluation rows need a shift, if over that share do."""
    dataset = categoricals.dataset
    n_evaluated = sum(one.shard.total for one in dataset.evals)
    if not n_evaluated:
        return {}
    found = {}
    for table in categoricals.shifted:
        codes = dataset.backend.get(categoricals.codes(table.input)[len(dataset.train) :])
        is_unseen = codes >= table.size
        if dataset.train.shard.tally(is_unseen) > least_share * n_evaluated:
            found[dataset.schema.category_columns[table.input]] = is_unseen
    return found


class UnseenRows:
    """Adds each tree's part of `model.ensemble.unseen_shifts`. That makes the host wait for it."""

    def __init__(self, marks: dict[int, np.ndarray], state: FitState, matrix: BinMatrix) -> None:
        self.state, self.matrix = state, matrix
        self.backend = state.problem.backend
        # The first such row stands for all, since every feature gives them one bin.
        self._witnesses = {
            column: state.plan.n_rows + int(rows.argmax())
            for column, rows in marks.items()
            if rows.any()
        }
        self._marks = {column: self.backend.put(marks[column] * 1.0) for column in self._witnesses}
        self._known: dict[int, np.ndarray] = {}

    def refresh(self, pool: Pool) -> None:
        bins = self.matrix.bins
        for column, row in self._witnesses.items():
            features = np.array(pool.features_of(column))
            its_bins = self.backend.take(bins.derived, self.backend.put(np.array([row], np.int32)))
            self._known[column] = np.full(self.matrix.n_features, -1)
            self._known[column][features] = self.backend.get(its_bins)[features - bins.n_numeric, 0]

    def shift(self, tree: Trees) -> None:
        """`tree` splits on the features of the matrix."""
        eval_raw = self.state.models.eval_raw
        mean = tree.expectation(np.full(self.matrix.n_features, -1))
        for column, known in self._known.items():
            for output, amount in enumerate((mean - tree.expectation(known)).tolist()):
                if amount:
                    eval_raw[output] += self._marks[column] * amount
