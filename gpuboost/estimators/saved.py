"""What a saved model says of the estimator that trained it."""

from dataclasses import fields

from gpuboost import descriptions
from gpuboost.engine.settings import Settings
from gpuboost.model.model import Model
from gpuboost.training.fit import Result
from gpuboost.training.parameters import SomeSettings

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
    found: dict[str, object] = {}
    if estimator_name(model) == "GPUBoostRegressor":  # so that no option of another loss stays
        found = dict.fromkeys(descriptions.LOSSES.keys() - {"loss", "class_weight"})
        found["quantile_shift"] = "auto"
    schema = model.ensemble.schema
    for parameter, kind in (("cat_features", "category"), ("text_features", "text")):
        its_columns = schema.category_columns if kind == "category" else schema.term_columns
        columns = [c for c in dict.fromkeys(its_columns) if schema.fields[c].kinds == (kind,)]
        names = [schema.names[c] for c in columns]
        found[parameter] = (names if schema.named else columns) or None
    return found | loss_of(model) | _chosen(model)


def result_of(model: Model) -> Result:
    return Result(
        model=model,
        chosen=_chosen(model),
        device=None,
        best_iteration=model.n_trees - 1,
        history={},
        oob_improvement=[],
        validation_scores={},
        validation_split=None,
    )


def _chosen(model: Model) -> SomeSettings:
    info = model.ensemble.info
    return {name: info[name] for name in _CHOSEN if name in info}
