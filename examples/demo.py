"""Train in ordered mode on real data with thousands of categories, save, reload and score."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.metrics import log_loss, roc_auc_score

from examples.flights import late_arrivals
from gpuboost import GPUBoostClassifier, load_model

N_TRAIN, N_TREES = 150_000, 200


def untrained(n_trees: int) -> GPUBoostClassifier:
    return GPUBoostClassifier(boosting_type="ordered", n_estimators=n_trees, learning_rate=0.15)


def main(n_train: int = N_TRAIN, n_test: int = 50_000, n_trees: int = N_TREES) -> None:
    X, y = late_arrivals()
    X_test, y_test = X[-n_test:], y[-n_test:]
    print(f"Will a flight be late? {n_train:,} flights of {X['tailnum'].nunique():,} aircraft")
    classifier = untrained(n_trees)
    began = time.perf_counter()
    classifier.fit(X[:n_train], y[:n_train])
    print(f"Trained {n_trees} trees on {classifier.device_} in {time.perf_counter() - began:.0f} s")

    with TemporaryDirectory() as folder:
        path = Path(folder, "flights.gpb")
        classifier.save_model(path)
        print(f"Saved {path.stat().st_size / 1e6:.1f} MB, and loaded it again")
        model = load_model(path)

    late = model.predict_proba(X_test)[:, 1]
    guess = log_loss(y_test, np.full(n_test, y[:n_train].mean()))
    print(f"Test AUC {roc_auc_score(y_test, late):.3f}")
    print(f"Test log loss {log_loss(y_test, late):.3f}, against {guess:.3f} for the base rate")
    top = np.argsort(-model.feature_importances_)[:4]
    print("Top columns:", ", ".join(model.feature_names[c] for c in top))


if __name__ == "__main__":
    main()
