"""The names of CatBoost, LightGBM, XGBoost and scikit-learn, for errors that say what to write.

"gpuboost calls it" is said only where the value can stay as it is. Every other name gets a sentence
that says what differs.
"""

import difflib
from collections.abc import Collection, Mapping
from typing import TypeVar

from gpuboost.parameter_docs import ARGUMENTS, PARAMETERS

_Ours = TypeVar("_Ours")
CONSTRUCTOR = "the constructor"
_TYPO = 0.85  # the least likeness of a misspelt name; extra_trees has 0.58 with text_features


def _by_their_names(table: Mapping[_Ours, str]) -> dict[str, _Ours]:
    """Invert a table that lists other libraries' names under each of our entries."""
    return {theirs: ours for ours, names in table.items() for theirs in names.split()}


_SAME_MEANING = _by_their_names(
    {
        "n_estimators": (
            "iterations num_boost_round num_trees num_tree num_iterations max_iter num_round "
            "num_rounds nrounds n_iter"
        ),
        "learning_rate": "eta shrinkage_rate",
        "max_depth": "depth",
        "max_leaves": "num_leaves num_leaf max_leaf max_leaf_nodes",
        "reg_lambda": "l2_leaf_reg lambda lambda_l2 l2_regularization",
        "reg_alpha": "lambda_l1 l1_regularization",
        "min_split_gain": "gamma min_split_loss min_gain_to_split",
        "min_samples_leaf": "min_child_samples min_data min_data_per_leaf",
        "min_child_weight": (
            "min_sum_hessian_in_leaf min_sum_hessian min_sum_hessian_per_leaf min_hessian"
        ),
        "subsample": "bagging_fraction bagging sub_row",
        "colsample_bytree": "feature_fraction sub_feature",
        "colsample_bylevel": "rsm",
        "max_bin": "max_bins",
        "newton_steps": "leaf_estimation_iterations",
        "boosting_type": "boosting boost",
        "loss": "loss_function objective objective_type application app",
        "quantile": "quantile_alpha",
        "tweedie_power": "tweedie_variance_power",
        "cat_features": (
            "categorical_feature categorical_features categorical_column cat_feature cat_column"
        ),
        "monotone_constraints": "monotonic_cst monotone_constraint mc",
        "interaction_constraints": "interaction_cst",
        "eval_metric": "metric metrics metric_types scoring",
        "early_stopping_rounds": "od_wait early_stopping_round n_iter_no_change",
        "validation_fraction": "eval_fraction",
        "return_train_score": (
            "is_provide_training_metric train_metric training_metric is_training_metric"
        ),
        "checkpoint_path": "snapshot_file",
        "checkpoint_interval": "snapshot_interval",
        "random_state": "random_seed seed",
        "device": "task_type device_type",
        "n_jobs": "thread_count nthread nthreads num_threads num_thread",
        "verbose": "verbose_eval",
        "X": "data",
        "y": "label",
        "sample_weight": "weight",
        "group_id": "qid",
        "offset": "baseline base_margin init_score",
        "sample_weight_eval_set": "eval_sample_weight",
        "offset_eval_set": "base_margin_eval_set eval_init_score",
        "group_id_eval_set": "eval_qid",
        "init_model": "xgb_model input_model model_in model_input",
        "n_trees": "ntree_end ntree_limit num_iteration num_iteration_predict",
    }
)
CALLBACKS = (
    "A callback here is a function of a Progress. For another library's callbacks, set "
    "early_stopping_rounds, verbose or checkpoint_path, or read evals_result_."
)
# Their parameters whose nearest counterpart here has another meaning, with a sentence on that.
_OTHER_MEANING = _by_their_names(
    {
        ("max_bin", "Use max_bin, which is border_count + 1, up to 255."): "border_count",
        (
            "colsample_bylevel",
            "Features are not drawn for each node. The nearest is colsample_bylevel.",
        ): "colsample_bynode feature_fraction_bynode sub_feature_bynode max_features",
        (
            "subsample",
            "The only sampling of rows is subsample, which draws them evenly for each tree.",
        ): (
            "bootstrap_type bagging_temperature sampling_method sampling_frequency sampling_unit "
            "mvs_reg data_sample_strategy top_rate other_rate bagging_by_query"
        ),
        (
            "subsample",
            "subsample always draws rows anew for each tree. If this was 0, leave both out.",
        ): "bagging_freq subsample_freq",
        ("class_weight", "Classes are not sampled apart. To weigh them, use class_weight."): (
            "pos_bagging_fraction pos_bagging pos_sub_row pos_subsample neg_bagging_fraction "
            "neg_bagging neg_sub_row neg_subsample"
        ),
        (
            "min_samples_leaf",
            "Only the children's size can be limited, by min_samples_leaf, which counts rows.",
        ): "min_samples_split min_weight_fraction_leaf",
        (
            "min_samples_leaf",
            "LightGBM's is min_samples_leaf. CatBoost's only keeps smaller nodes from splitting, "
            "and its symmetric trees ignore it.",
        ): "min_data_in_leaf",
        (
            "min_split_gain",
            "The nearest is min_split_gain, which is a sum over the rows and not a mean.",
        ): "min_impurity_decrease ccp_alpha",
        (
            "shrink_to_parent",
            "The nearest is shrink_to_parent=True, whose strength is reg_lambda.",
        ): "path_smooth",
        ("n_models", "A round grows one tree. n_models takes the mean of several whole fits."): (
            "num_parallel_tree"
        ),
        (
            "reg_alpha",
            "XGBoost's alpha is reg_alpha. LightGBM's and scikit-learn's is quantile, for "
            'loss="quantile"; LightGBM\'s for loss="huber" is huber_delta.',
        ): "alpha",
        ("huber_delta", 'The nearest is loss="huber" with huber_delta, which is not smoothed.'): (
            "huber_slope fair_c"
        ),
        ("loss", "Use loss, with a function (y, raw) -> (gradient, hessian)."): "obj fobj",
        ("class_weight", "Use class_weight, as a dict by label."): "class_weights",
        ("class_weight", 'To give all classes the same weight, use class_weight="balanced".'): (
            "auto_class_weights is_unbalance unbalance unbalanced_sets"
        ),
        ("class_weight", "Use class_weight={0: 1, 1: WEIGHT}, with your two labels."): (
            "scale_pos_weight"
        ),
        (
            "cat_features",
            "Text and categorical types are read as categories, and the encoding is chosen for "
            "you. List columns of numeric codes in cat_features.",
        ): (
            "enable_categorical feature_types one_hot_max_size max_cat_to_onehot max_cat_threshold "
            "cat_l2 cat_smooth min_data_per_group"
        ),
        ("max_ctr_complexity", "Of target statistics, only max_ctr_complexity can be set."): (
            "simple_ctr combinations_ctr per_feature_ctr ctr_description ctr_target_border_count "
            "ctr_leaf_count_limit ctr_history_unit store_all_simple_ctr counter_calc_method "
            "final_ctr_computation_mode model_size_reg"
        ),
        ("max_bin", "Bins hold about equal numbers of rows, and only max_bin can be set."): (
            "feature_border_type per_float_feature_quantization input_borders output_borders "
            "max_bin_by_feature min_data_in_bin forcedbins_filename subsample_for_bin "
            "bin_construct_sample_cnt"
        ),
        ("has_time", "Sort the rows by time, and set has_time=True."): "timestamp",
        (
            "eval_metric",
            "List metrics in eval_metric, where the last decides. A function goes in a "
            "CustomMetric, which takes (y, raw, weights) and says whether more is better.",
        ): "custom_metric custom_loss feval maximize first_metric_only disable_default_eval_metric",
        ("eval_metric", 'Use eval_metric=["ndcg@5", "map@10"], with your cut-offs.'): (
            "eval_at map_at ndcg_at map_eval_at ndcg_eval_at"
        ),
        (
            "early_stopping_rounds",
            "Use early_stopping_rounds, the number of trees without any gain after which to stop.",
        ): "early_stopping od_type od_pval tol early_stopping_min_delta best_model_min_trees",
        (
            "early_stopping_rounds",
            "An eval_set cuts the model at its best tree. If n_estimators is set, add "
            "early_stopping_rounds for that.",
        ): "use_best_model",
        ("checkpoint_path", "Set checkpoint_path, and checkpoint_interval in seconds."): (
            "save_snapshot snapshot_freq save_period"
        ),
        ("random_state", "One seed, random_state, serves every draw."): (
            "bagging_seed bagging_fraction_seed feature_fraction_seed data_random_seed data_seed "
            "extra_seed drop_seed objective_seed seed_per_iteration"
        ),
        ("device", 'Trees are always grown from histograms. For a GPU, set device="cuda".'): (
            "tree_method updater"
        ),
        ("device", 'Use device="cuda:1" for the second GPU. Several GPUs need a Dask cluster.'): (
            "devices device_config gpu_id gpu_device_id gpu_device_id_list gpu_platform_id num_gpu"
        ),
        ("verbose", "verbose=False is silent, and verbose=10 logs every tenth tree."): (
            "verbosity logging_level silent metric_period metric_freq output_freq log_cout log_cerr"
        ),
        ("callbacks", CALLBACKS): "callbacks callback",
        ("X", "Give the table and its targets, as fit(X, y)."): "pool dtrain train_set",
        ("y", 'With loss="aft", y is the pair (lower, upper).'): (
            "label_lower_bound label_upper_bound"
        ),
        ("y", "y is itself the gain in NDCG. For the usual gains of grades, pass 2**y - 1."): (
            "label_gain ndcg_exp_gain"
        ),
        ("sample_weight", "A ranker's sample_weight takes a weight for each query, by its id."): (
            "group_weight"
        ),
        (
            "group_id",
            "Use group_id, the query of each row: np.repeat(np.arange(len(sizes)), sizes).",
        ): "group query",
        (
            "group_id_eval_set",
            "Use group_id_eval_set, with the query of each row in place of the queries' sizes.",
        ): "eval_group",
        ("offset", "A fit starts from the best constant. For another start, give offset."): (
            "base_score boost_from_average init"
        ),
        ("eval_set", "Use eval_set=[(X, y), ...]. The sets are named validation_0 and so on."): (
            "evals valid valid_sets valid_names eval_names eval_X eval_y"
        ),
        ("sample_weight_eval_set", "Weigh the rows by sample_weight_eval_set."): (
            "eval_class_weight"
        ),
        ("init_model", "Use init_model, to which n_estimators more trees are added."): (
            "warm_start keep_training_booster"
        ),
        (
            "n_trees",
            "n_trees=k predicts from the first k trees. For a later range, subtract two results "
            "of predict_raw.",
        ): "iteration_range ntree_start start_iteration start_iteration_predict",
    }
)
_WITHOUT_COUNTERPART = _by_their_names(
    {
        "Leave it out: it only sets how another library runs, reads or stores a fit.": (
            "allow_writing_files train_dir name metadata used_ram_limit gpu_ram_part "
            "pinned_memory_size gpu_cat_features_storage data_partition dev_efb_max_buckets "
            "dev_score_calc_obj_block_size sparse_features_conflict_fraction allow_const_label "
            "deterministic force_row_wise force_col_wise histogram_pool_size hist_pool_size "
            "is_enable_sparse sparse is_sparse enable_sparse enable_bundle bundle is_enable_bundle "
            "gpu_use_dp use_quantized_grad num_grad_quant_bins quant_train_renew_leaf "
            "stochastic_rounding feature_pre_filter two_round save_binary precise_float_parser "
            "free_raw_data reference validate_parameters max_cached_hist_node sparse_threshold "
            "fail_on_invalid_gpu_id"
        ),
        "Leave it out: for a cluster, give a Dask collection as X.": (
            "tree_learner num_machines machines machine_list_filename local_listen_port time_out "
            "pre_partition top_k data_split_mode"
        ),
        "Leave it out: columns are named by X, and matched by name.": (
            "feature_name feature_names validate_features predict_disable_shape_check"
        ),
        "Leave it out: classes follow from y, and one tree serves all classes or targets.": (
            "num_class num_classes classes_count class_names multi_strategy"
        ),
        "Leave it out: a column of lists is read as a vector.": "embedding_features",
        "Leave it out: text is cut into words and pairs of words, by one rule.": (
            "tokenizers dictionaries feature_calcers text_processing"
        ),
        "Only NaN and None are missing, and each split learns their side. Put NaN in the place "
        "of any other marker.": "missing nan_mode use_missing zero_as_missing",
        "Drop those columns from X, or on the command line use --ignore.": (
            "ignored_features ignore_column ignore_feature blacklist"
        ),
        "Pass y > border as the labels.": "target_border",
        "Pass the parameters one by one, as **params.": "params",
        "Read the file as a frame, or use `gpuboost fit`.": (
            "column_description header has_header data_has_header label_column weight_column "
            "group_column config task parser_config_file output_result"
        ),
        "Use the method save_model, or export_c for C.": (
            "output_model convert_model convert_model_language"
        ),
        "Read evals_result_ after the fit.": "evals_result",
        "Use gpuboost.plots.plot_learning_curves after the fit.": "plot plot_file",
        "feature_importances_ is always each column's fraction of the gain.": (
            "importance_type saved_feature_importance_type"
        ),
        "Use the method predict_raw, or for probabilities predict_proba.": (
            "prediction_type output_margin raw_score predict_raw_score"
        ),
        "Use the method apply.": "pred_leaf predict_leaf_index",
        "Use the method shap_values, which is exact.": (
            "pred_contribs pred_contrib predict_contrib approx_contribs"
        ),
        "Use the method shap_interaction_values.": "pred_interactions",
        "Leave it out: prediction always uses every tree, and gives one shape.": (
            "pred_early_stop pred_early_stop_freq pred_early_stop_margin strict_shape training"
        ),
        "gpuboost has no random thresholds. Its random_strength adds noise to splits' scores.": (
            "extra_trees extra_tree"
        ),
        "gpuboost has only boosted trees with constant leaves: no DART and no linear models.": (
            "booster drop_rate rate_drop skip_drop max_drop one_drop uniform_drop sample_type "
            "normalize_type xgboost_dart_mode linear_tree linear_trees linear_lambda "
            "feature_selector"
        ),
        "gpuboost has no such limit on a leaf's value. A larger reg_lambda makes leaves smaller.": (
            "max_delta_step max_leaf_output max_tree_output poisson_max_delta_step "
            "leaf_estimation_backtracking"
        ),
        "gpuboost has no weights or costs of columns, and no forced splits.": (
            "feature_weights feature_contri feature_contrib feature_penalty penalties_coefficient "
            "first_feature_use_penalties per_object_feature_penalties cegb_tradeoff "
            "cegb_penalty_split cegb_penalty_feature_lazy cegb_penalty_feature_coupled "
            "monotone_penalty forcedsplits_filename forced_splits fixed_binary_splits"
        ),
        "gpuboost does not change a tree once it is grown.": (
            "model_shrink_rate model_shrink_mode refit_decay_rate process_type refresh_leaf"
        ),
        'gpuboost has no Langevin boosting. For uncertainty, see loss="gaussian" or "quantile".': (
            "langevin diffusion_temperature posterior_sampling"
        ),
        "GPUBoostRanker is LambdaMART on grades in y, and takes no pairs or options for them.": (
            "pairs pairs_weight subgroup_id graph position lambdarank_truncation_level "
            "lambdarank_norm lambdarank_position_bias_regularization lambdarank_bias_norm "
            "lambdarank_normalization lambdarank_num_pair_per_sample lambdarank_pair_method "
            "lambdarank_score_normalization lambdarank_unbiased"
        ),
        "gpuboost has no such setting, and its own method may give another model.": (
            "leaf_estimation_method approx_on_full_history fold_permutation_block "
            "fold_len_multiplier random_score_type monotone_constraints_method sigmoid reg_sqrt "
            "criterion auc_mu_weights multi_error_top_k"
        ),
    }
)


def _called(ours: str) -> str:
    return f"gpuboost calls it {ours}."


_NO_DEPTH_LIMIT = "For no limit but the number of leaves, set max_leaves and leave max_depth out."
# By parameter and then by value. A value of CatBoost's counts without its options.
_CHOICES = {
    "loss": _by_their_names(
        {
            _called("'squared_error'"): (
                "rmse mse l2 multirmse multirmsewithmissingvalues reg:squarederror reg:linear "
                "regression regression_l2 mean_squared_error l2_root root_mean_squared_error"
            ),
            _called("'absolute_error'"): (
                "mae l1 reg:absoluteerror regression_l1 mean_absolute_error"
            ),
            _called("'quantile', with quantile="): "quantile multiquantile reg:quantileerror",
            _called("'huber', with huber_delta="): "huber",
            _called("'poisson'"): "count:poisson",
            _called("'gamma'"): "reg:gamma",
            _called("'tweedie', with tweedie_power="): "tweedie reg:tweedie",
            _called("'gaussian'"): "rmsewithuncertainty",
            _called("'aft'"): "survivalaft survival:aft",
            _called("'log_loss', in GPUBoostClassifier"): (
                "logloss multiclass softmax multilogloss binary binary:logistic binary:logitraw "
                "multi:softprob multi:softmax"
            ),
            _called("'log_loss', in GPUBoostRegressor"): (
                "crossentropy multicrossentropy cross_entropy xentropy reg:logistic"
            ),
            "The nearest is 'huber', with huber_delta=.": "reg:pseudohubererror fair logcosh",
            "Use 'absolute_error', with a sample_weight of 1 / max(1, |y|).": "mape",
            "Use 'squared_error' on log1p(y), and expm1 on the predictions.": "reg:squaredlogerror",
            "For censored times there is only 'aft'.": "cox survival:cox",
            "The nearest is 'log_loss', which is a softmax over the classes.": (
                "multiclassova multiclassonevsall binary:hinge"
            ),
            "Use GPUBoostRanker, whose one loss is LambdaMART for NDCG.": (
                "yetirank yetirankpairwise lambdamart lambdarank rank_xendcg pairlogit "
                "pairlogitpairwise queryrmse querysoftmax rank:ndcg rank:map rank:pairwise"
            ),
        }
    ),
    "eval_metric": _by_their_names(
        {
            _called("'rmse'"): "l2_root root_mean_squared_error",
            _called("'mae'"): "l1",
            _called("'pinball'"): "quantile",
            _called("'gamma_deviance'"): "gamma-deviance",
            _called("'aft_nll'"): "survivalaft aft-nloglik",
            _called("'log_loss'"): (
                "logloss mlogloss multiclass crossentropy cross_entropy binary_logloss "
                "multi_logloss"
            ),
            _called("'brier'"): "brierscore",
            _called("'ndcg@K'"): "ndcg",
            _called("'map@K'"): "map",
            "Use 'rmse', which orders models alike.": "l2 mse multirmse",
            "Use 'poisson_deviance', which orders models alike.": "poisson poisson-nloglik",
            "Use 'gamma_deviance', which orders models alike.": "gamma gamma-nloglik",
            "Use 'tweedie_deviance', which orders models alike.": "tweedie tweedie-nloglik",
            "Use 'accuracy', which is 1 minus it.": "error merror binary_error multi_error",
            "Use scikit-learn's 'f1_weighted'.": "totalf1",
            "The nearest is 'average_precision', which does not interpolate.": "aucpr prauc",
        }
    ),
    "grow_policy": {"symmetrictree": _called("'symmetric'")},
    "boosting_type": _by_their_names(
        {
            _called("'plain'"): "gbdt gbrt",
            "gpuboost has no DART, GOSS or random forest.": "dart goss rf",
        }
    ),
    "score_function": _by_their_names(
        {
            _called("'gain'"): "newtonl2",
            _called("'cosine'"): "newtoncosine",
            "The nearest is 'gain', which weighs rows by their hessians.": "l2",
        }
    ),
    "device": {"gpu": _called("'cuda'")},
    "max_depth": _by_their_names({_NO_DEPTH_LIMIT: "-1 0 none"}),
    "max_leaves": {"0": "For no limit but the depth, leave it out."},
    "n_jobs": {"0": "For all cores, use None."},
}


def our_name(name: str) -> str | None:
    """Return our name for another library's parameter, if it takes the same values."""
    return _SAME_MEANING.get(name)


def difference(name: str) -> str:
    """Return a sentence on how gpuboost differs, for another library's parameter that has no exact
    counterpart here.

    For any other name, return "".
    """
    return _WITHOUT_COUNTERPART.get(name) or _OTHER_MEANING.get(name, ("", ""))[1]


def advice(name: str, place: str, accepted: Collection[str]) -> str:
    """Say what to do about a keyword that is not `accepted` in a method, or in `CONSTRUCTOR`."""
    if name in _WITHOUT_COUNTERPART:
        return _WITHOUT_COUNTERPART[name]
    if name == "num_iteration" and place == CONSTRUCTOR:  # LightGBM gives it two meanings
        name = "num_iterations"
    ours, differs = _OTHER_MEANING.get(name, (_SAME_MEANING.get(name, name), ""))
    if ours in accepted:
        return differs or _called(ours)
    if ours not in PARAMETERS and ours not in ARGUMENTS:
        return _for_misspelling(name, place, accepted)
    home = "predict" if ours in ("n_trees", "return_std") else "fit"
    home = CONSTRUCTOR if ours in PARAMETERS else home
    if home == place:
        return f"This estimator has no {ours}."
    return f"{differs} Give {ours} to {home}.".lstrip()


def _for_misspelling(name: str, place: str, accepted: Collection[str]) -> str:
    known = {*accepted, *_SAME_MEANING, *_OTHER_MEANING, *_WITHOUT_COUNTERPART} - {name}
    for alike in difflib.get_close_matches(name, sorted(known), 1, _TYPO):
        more = "" if alike in accepted else f" {advice(alike, place, accepted)}"
        return f"Did you mean {alike}?{more}"
    return "help() lists those that it takes."


def choice(parameter: str, value: object) -> str:
    """Return a sentence to add to an error, if a parameter's value is another library's."""
    if parameter == "callbacks":
        return f" {CALLBACKS}"
    sentences, spelling = _CHOICES.get(parameter, {}), str(value).lower()
    found = sentences.get(spelling) or sentences.get(spelling.partition(":")[0])
    return f" {found}" if found else ""
