"""What a saved model says of the estimator that trained it."""

from dataclasses import fields

from sklearn.base import BaseEstimator

from gpuboost.model.model import Model
from gpuboost.training.fit import Result
from gpuboost.training.parameters import Settings, SomeSettings

_CHOSEN = (
    *(field.name for field in fields(Settings)),
    "quantile_shift",
    "aft_loss_distribution_scale",
)


def estimator_name(model: Model) -> str:
    if model.classes is not None:
        return "GPUBoostClassifier"
    is_ranker = model.ensemble.info.get("loss") == "lambdamart"
    return "GPUBoostRanker" if is_ranker else "GPUBoostRegressor"


def loss_of(model: Model) -> dict[str, object]:
    """The parameters that choose its loss; none for a ranker's or a function."""
    info = model.ensemble.info
    loss = info.get("loss")
    if loss in (None, "lambdamart", "custom"):
        return {}
    found = {"loss": loss}
    if loss == "quantile":
        levels = sorted(set(info["quantile"]))
        found["quantile"] = levels if len(levels) > 1 else levels[0]
    elif loss == "huber" and len(set(info["huber_delta"])) == 1:
        found["huber_delta"] = info["huber_delta"][0]
    elif loss == "tweedie":
        found["tweedie_power"] = info["tweedie_power"]
    elif loss == "aft":
        found["aft_loss_distribution"] = info["aft_loss_distribution"]
    return found


def parameters_of(model: Model) -> dict[str, object]:
    found = loss_of(model) | _chosen(model)
    schema = model.ensemble.schema
    for parameter, kind in (("cat_features", "category"), ("text_features", "text")):
        columns = [c for c, field in enumerate(schema.fields) if field.kind == kind]
        if columns:
            found[parameter] = [schema.names[c] for c in columns] if schema.named else columns
    return found


def untouched(estimator: BaseEstimator, parameters: dict[str, object]) -> dict[str, object]:
    """Those of the parameters that the estimator has at their defaults."""
    found = {}
    for field in fields(estimator):
        own = getattr(estimator, field.name)
        if field.name in parameters and type(own) is type(field.default) and own == field.default:
            found[field.name] = parameters[field.name]
    return found


def result_of(model: Model) -> Result:
    return Result(
        model=model,
        chosen=_chosen(model),
        device=None,
        best_iteration=model.n_trees - 1,
        history={},
        oob_improvement=[],
        validation_scores={},
    )


def _chosen(model: Model) -> SomeSettings:
    info = model.ensemble.info
    return {name: info[name] for name in _CHOSEN if name in info}
