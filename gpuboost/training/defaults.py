from gpuboost.training.parameters import Settings


def runs_trials(parameters, n_rows):
    return False


def choose_settings(parameters, problem, train):
    return Settings(
        **{
            **dict(
                n_estimators=100,
                learning_rate=0.1,
                max_depth=6,
                grow_policy="symmetric",
                boosting_type="plain",
                score_function="gain",
                reg_lambda=3.0,
                min_split_gain=0.0,
                min_child_weight=0.0,
                subsample=1.0,
                colsample_bylevel=1.0,
                random_strength=1.0,
                newton_steps=1,
                max_bin=255,
                max_ctr_complexity=4,
                rotated_splits=True,
            ),
            **parameters.pinned,
        }
    )
