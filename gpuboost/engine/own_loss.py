"""This module takes the gradients of a user's own loss, for every supporting model."""

from collections.abc import Callable

from gpuboost.backends.structs import Gradients
from gpuboost.engine.state import FitState
from gpuboost.problem.user_functions import UserFunction, as_users_see, derivatives


class OwnLoss:
    """Calls a user's loss during a run, with y as it was given and the raw output in y's units."""

    def __init__(self, function: Callable[..., object], state: FitState) -> None:
        backend, self.state = state.dataset.backend, state
        self.function = UserFunction(function, backend)
        self.targets = backend.put(state.dataset.train.targets.T)
        self.shift = backend.put(state.problem.units.shift[:, None])

    def fill(self, out: Gradients) -> None:
        """Write the negative gradients and the hessians to `out`, before a tree is grown."""
        for model, raw in zip(self.state.plan.models, self.state.by_model, strict=True):
            if model.length:
                positions = slice(model.start, model.start + model.length)
                y = as_users_see(self.targets[:, : model.length])
                gradient, hessian = derivatives(self.function, y, as_users_see(raw + self.shift))
                out.g[:, positions] = -gradient.T
                out.h[:, positions] = hessian.T
