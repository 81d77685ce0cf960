"""The names of CatBoost, XGBoost, LightGBM and scikit-learn, for errors that give ours."""

import difflib
from collections.abc import Collection, Mapping

from gpuboost.descriptions import ARGUMENTS, PARAMETERS


def _by_peer(table: Mapping[str, str]) -> dict[str, str]:
    return {theirs: ours for ours, names in table.items() for theirs in names.split()}


# Each table has ours, then theirs.
_NAMES = _by_peer(
    {
        "n_estimators": "iterations num_boost_round num_trees num_iterations max_iter num_round",
        "learning_rate": "eta shrinkage_rate",
        "max_depth": "depth",
        "reg_lambda": "l2_leaf_reg lambda lambda_l2 l2_regularization",
        "min_split_gain": "gamma min_split_loss min_gain_to_split",
        "min_child_weight": (
            "min_data_in_leaf min_child_samples min_samples_leaf min_sum_hessian_in_leaf"
        ),
        "subsample": "bagging_fraction",
        "colsample_bylevel": "rsm colsample_bytree colsample_bynode feature_fraction max_features",
        "max_bin": "border_count max_bins",
        "newton_steps": "leaf_estimation_iterations",
        "loss": "loss_function objective obj",
        "quantile": "quantile_alpha",
        "huber_delta": "huber_slope",
        "tweedie_power": "tweedie_variance_power",
        "class_weight": "class_weights",
        "cat_features": "categorical_feature categorical_features feature_types",
        "monotone_constraints": "monotonic_cst",
        "interaction_constraints": "interaction_cst",
        "eval_metric": "metric custom_metric feval scoring",
        "early_stopping_rounds": (
            "od_wait od_type early_stopping early_stopping_round n_iter_no_change"
        ),
        "validation_fraction": "eval_fraction",
        "return_train_score": "is_provide_training_metric",
        "checkpoint_path": "snapshot_file save_snapshot",
        "checkpoint_interval": "snapshot_interval",
        "random_state": "random_seed seed",
        "device": "task_type devices device_type gpu_id tree_method",
        "n_jobs": "thread_count nthread num_threads",
        "verbose": "verbosity logging_level silent metric_period verbose_eval",
        "sample_weight": "weight group_weight",
        "group_id": "qid",
        "offset": "baseline base_margin init_score",
        "eval_set": "evals valid_sets",
        "sample_weight_eval_set": "eval_sample_weight",
        "offset_eval_set": "base_margin_eval_set eval_init_score",
        "group_id_eval_set": "eval_qid",
        "init_model": "xgb_model warm_start",
        "n_trees": "ntree_end ntree_limit iteration_range num_iteration",
    }
)
_ADVICE = _by_peer(
    {
        'Use class_weight="balanced".': "auto_class_weights is_unbalance",
        "Use class_weight={0: 1, 1: WEIGHT}, with your two labels.": "scale_pos_weight",
        "Use max_depth: a tree has up to 2**max_depth leaves.": (
            "num_leaves max_leaves max_leaf_nodes"
        ),
        "Use reg_lambda: there is no L1 penalty.": "reg_alpha lambda_l1",
        'Use loss="quantile" with quantile=, or for a penalty reg_lambda.': "alpha",
        "Use subsample, which draws rows anew for each tree.": (
            "bootstrap_type bagging_temperature bagging_freq subsample_freq"
        ),
        "Give group_id, with the query of each row, in place of their sizes.": "group eval_group",
        "Leave it out: an eval_set cuts the model at its best tree. If n_estimators is set, "
        "add early_stopping_rounds for that.": "use_best_model",
        "Leave it out: categories are found and encoded by themselves. List numeric codes in "
        "cat_features.": "enable_categorical one_hot_max_size max_cat_to_onehot",
        "Leave it out: a column of lists is read as a vector.": "embedding_features",
        "Leave it out: NaN and None are missing, and each split learns their side.": (
            "missing nan_mode"
        ),
        "Leave it out: it follows from y.": "num_class classes_count multi_strategy base_score",
        "Leave it out: a fit writes no files.": "allow_writing_files train_dir",
        "Use gpuboost.plots.plot_learning_curves after the fit.": "plot",
        "Use the method predict_raw, or for probabilities predict_proba.": (
            "prediction_type output_margin raw_score"
        ),
        "Use the method apply.": "pred_leaf",
        "Use the method shap_values.": "pred_contribs pred_contrib",
        "Use the method shap_interaction_values.": "pred_interactions",
    }
)
_CHOICES = {
    "loss": _by_peer(
        {
            "'squared_error'": (
                "rmse mse l2 multirmse multirmsewithmissingvalues reg:squarederror regression"
            ),
            "'absolute_error'": "mae l1 reg:absoluteerror regression_l1",
            "'quantile', with quantile=": "quantile multiquantile reg:quantileerror",
            "'huber', with huber_delta=": "huber reg:pseudohubererror",
            "'poisson'": "count:poisson",
            "'gamma'": "reg:gamma",
            "'tweedie', with tweedie_power=": "tweedie reg:tweedie",
            "'gaussian'": "rmsewithuncertainty",
            "'aft'": "survivalaft survival:aft",
            "'log_loss', in GPUBoostClassifier": (
                "logloss multiclass multilogloss binary binary:logistic multi:softprob "
                "multi:softmax"
            ),
            "'log_loss', in GPUBoostRegressor": (
                "crossentropy multicrossentropy cross_entropy xentropy reg:logistic"
            ),
            "GPUBoostRanker, which has no loss to choose": (
                "yetirank lambdamart lambdarank pairlogit rank:ndcg rank:map rank:pairwise"
            ),
        }
    ),
    "eval_metric": _by_peer(
        {
            "'rmse'": "l2 mse multirmse",
            "'mae'": "l1",
            "'pinball'": "quantile",
            "'poisson_deviance'": "poisson poisson-nloglik",
            "'gamma_deviance'": "gamma-deviance gamma-nloglik",
            "'tweedie_deviance'": "tweedie tweedie-nloglik",
            "'aft_nll'": "survivalaft aft-nloglik",
            "'log_loss'": "logloss mlogloss multiclass crossentropy binary_logloss multi_logloss",
            "'accuracy'": "error merror binary_error multi_error",
            "'f1'": "totalf1",
            "'brier'": "brierscore",
            "'average_precision'": "aucpr prauc",
            "'ndcg@K'": "ndcg",
            "'map@K'": "map",
        }
    ),
    "grow_policy": {"symmetrictree": "'symmetric'", "lossguide": "'depthwise'"},
    "boosting_type": {"gbdt": "'plain'"},
    "score_function": {"l2": "'gain'", "newtonl2": "'gain'", "newtoncosine": "'cosine'"},
    "device": {"gpu": "'cuda'"},
}


def our_name(name: str) -> str | None:
    return _NAMES.get(name)


def advice(name: str, place: str, accepted: Collection[str]) -> str:
    """For a keyword that is not `accepted` in a `place`: a method, or "the constructor"."""
    if name in _ADVICE:
        return _ADVICE[name]
    ours = _NAMES.get(name, name)
    if ours in accepted:
        return f"gpuboost calls it {ours}."
    if ours in PARAMETERS:
        home = "the constructor"
    else:
        home = "predict" if ours in ("n_trees", "return_std") else "fit"
    if ours in PARAMETERS or ours in ARGUMENTS:
        return f"This estimator has no {ours}." if home == place else f"Give {ours} to {home}."
    alike = difflib.get_close_matches(name, accepted, 1)
    return f"Did you mean {alike[0]}?" if alike else "help() lists those that it takes."


def choice(parameter: str, value: object) -> str:
    """A sentence for an error, if the value is a peer's. CatBoost's options follow a colon."""
    if not isinstance(value, str):
        return ""
    ours = _CHOICES.get(parameter, {})
    name = value.lower()
    if name not in ours:
        name = name.partition(":")[0]
    return f" gpuboost calls it {ours[name]}." if name in ours else ""
