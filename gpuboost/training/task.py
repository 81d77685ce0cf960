"""What a fit is asked to learn, and whether the parameters suit that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import LabelledTable
from gpuboost.dataset.hashes import mixed, row_hashes
from gpuboost.metrics.requested import check_metric, name_of
from gpuboost.model.model import Model
from gpuboost.problem.losses import Loss
from gpuboost.tables.fields import Field
from gpuboost.training.parameters import Parameters
from gpuboost.validation.cross import IndexPairs

_COMPARED = 8  # columns of each kind, that show with the target whether two sets are one


@dataclass(frozen=True)
class Task:
    """The tables and the loss of one fit, as an estimator hands them to training."""

    train: LabelledTable
    evals: Sequence[LabelledTable]
    loss: Loss
    classes: np.ndarray | None = None
    init_model: Model | None = None
    class_factors: np.ndarray | None = None  # the weight of each class
    targets: tuple[Field, ...] = ()  # for the model to remember
    folds: IndexPairs | None = None  # if `cv` is no number


def check_combination(parameters: Parameters, task: Task) -> None:
    """Raise if parameters that are valid alone contradict each other or the task."""
    for metric in parameters.eval_metric:
        check_metric(metric, task.loss)
    names = [name_of(metric) for metric in parameters.eval_metric]
    if len(set(names)) < len(names):
        raise ValueError(f"eval_metric repeats a name: {names}.")
    if task.evals and parameters.validation_fraction:
        raise ValueError("Give either eval_set or validation_fraction, not both.")
    if parameters.cv is not None and parameters.validation_fraction:
        raise ValueError("Give either cv or validation_fraction, not both.")
    holds_out = parameters.validation_fraction or parameters.early_stopping_rounds
    holds_out = holds_out or parameters.cv is not None
    if names and not (task.evals or holds_out or parameters.return_train_score):
        raise ValueError(
            "eval_metric needs rows to measure: give eval_set, validation_fraction or cv."
        )
    if parameters.pinned.get("newton_steps", 1) > 1 and not task.loss.newton:
        raise ValueError(f"newton_steps above 1 has no meaning with loss={task.loss.name!r}.")
    if task.init_model is not None:
        first = task.init_model.ensemble
        if (first.link, len(first.bias)) != (task.loss.link, task.loss.n_outputs):
            raise ValueError(
                f"init_model was trained with loss={first.info.get('loss')!r} and has "
                f"{len(first.bias)} output(s), which this loss and y cannot continue."
            )


def eval_set_decides(parameters: Parameters, task: Task, dataset: Dataset) -> bool:
    """Say whether the last evaluation set is to choose the settings that the user left open."""
    return bool(task.evals or parameters.early_stopping_rounds) and not repeats_training(dataset)


def repeats_training(dataset: Dataset) -> bool:
    """Say whether the last evaluation set is the training table, given only to watch its loss."""
    train, last = dataset.train, dataset.evals[-1]
    if train.shard.total != last.shard.total:
        return False
    sums = []
    for examples, span in ((train, dataset.spans[0]), (last, dataset.spans[-1])):
        columns = [
            dataset.backend.get(one[:_COMPARED, span]) for one in (dataset.bins, dataset.codes)
        ]
        hashes = mixed(
            np.zeros(len(examples), np.uint64), [*examples.targets.T, *columns[0], *columns[1]]
        )
        hashes = mixed(hashes, (row_hashes(one[span]) for one in dataset.csr_matrices))
        sums.append(sum(train.shard.workers.gather(int(hashes.sum()))) % 2**64)
    return sums[0] == sums[1]
