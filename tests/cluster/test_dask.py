"""On real clusters of worker processes."""

import errno
import os
import signal
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, Future, WorkerPlugin, get_client, get_worker
from sklearn.base import clone
from sklearn.model_selection import KFold

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor, OrderedTargetEncoder
from gpuboost.cli import run
from gpuboost.cli.cluster import Cluster, _local
from gpuboost.dataset import whole
from gpuboost.estimators.on_dask import job, staging
from tests.emulator import emulated
from tests.tables import censored, classes_of, content, linear, mixed, reviews, sparse_table


def call_small(n_rows):
    whole.MOST_ROWS = n_rows


class SharingRows(WorkerPlugin):
    """Workers share the rows even of these tests' small tables."""

    def setup(self, worker):
        call_small(0)


@pytest.fixture(scope="module")
def shared_client():
    with Client(**_local(3), set_as_default=False) as client:
        client.register_plugin(SharingRows())
        yield client


@pytest.fixture
def client(shared_client):
    with shared_client.as_current(), sized(shared_client, 3):
        yield shared_client
        deadline = time.monotonic() + 10  # a task of a failed fit may still be clearing up
        while staged_folders(shared_client) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert not staged_folders(shared_client)


def staged_folders(client):
    folders = client.run(lambda dask_worker: os.listdir(dask_worker.local_directory))
    return [name for names in folders.values() for name in names if "gpuboost" in name]


@contextmanager
def sized(client, n_workers):
    client.cluster.scale(n_workers)
    while len(client.nthreads()) != n_workers:
        time.sleep(0.05)
    yield


def spread(rows, cuts=(0.1, 0.1, 0.65)):
    """Uneven partitions, of which one is empty."""
    edges = [0, *(int(cut * rows.shape[0]) for cut in cuts), rows.shape[0]]
    if not isinstance(rows, pd.DataFrame):
        return da.from_array(rows, (tuple(np.diff(edges).tolist()), *rows.shape[1:]), asarray=False)
    return dd.from_map(lambda pair: rows.iloc[slice(*pair)], [*pairwise(edges)])


def outcome(fitted):
    return content(fitted), fitted.evals_result_, fitted.validation_scores_, fitted.params_


def ranking():
    X, y = mixed()
    queries = np.arange(300) % 31
    arguments = {
        "group_id": queries,
        "eval_set": (X[:90], y[:90] > 0),
        "group_id_eval_set": [queries[:90]],
    }
    return GPUBoostRanker(n_estimators=6), X, y > 0, arguments


CALLS = {
    "trials": lambda: (GPUBoostRegressor(learning_rate=0.9, max_depth=2), *linear(24), {}),
    "ordered classes, weights and groups": lambda: (
        GPUBoostClassifier(n_estimators=28, boosting_type="ordered", class_weight="balanced"),
        mixed()[0],
        classes_of(mixed()[1], 3).astype(str),
        {"sample_weight": np.arange(300) % 4, "groups": np.arange(300) % 50},
    ),
    "ranking": ranking,
    "the last dates of an index": lambda: (
        GPUBoostRegressor(n_estimators=3, validation_fraction=0.2, validation_split="last"),
        mixed()[0].set_index(pd.date_range("2020", periods=300)[::-1]),
        mixed()[1],
        {},
    ),
    "text": lambda: (GPUBoostRegressor(n_estimators=3), *reviews(), {}),
    "sparse rows": lambda: (GPUBoostRegressor(n_estimators=3), *sparse_table(), {}),
    "a loss of one's own": lambda: (
        GPUBoostRegressor(n_estimators=3, loss=lambda y, raw: (raw - y, 1.0)),
        *linear(),
        {"init_model": GPUBoostRegressor(n_estimators=2).fit(*linear(50))},
    ),
}


def assert_the_cluster_changes_nothing(estimator, X, y, arguments):
    expected = outcome(clone(estimator).fit(X, y, **arguments))
    theirs = {
        name: spread(one, [0.5]) if isinstance(one, np.ndarray) else one
        for name, one in arguments.items()
    }
    assert outcome(estimator.fit(spread(X), spread(y, [0.3]), **theirs)) == expected


@pytest.mark.parametrize("name", CALLS)
def test_a_cluster_gives_the_model_of_one_machine(client, name):
    assert_the_cluster_changes_nothing(*CALLS[name]())


@pytest.fixture
def holding_all_rows(client):
    client.run(call_small, whole.MOST_ROWS)
    yield
    client.run(call_small, 0)


@pytest.mark.parametrize(
    "more", [{}, {"n_models": 2, "cv": KFold(4, shuffle=True, random_state=0)}]
)
def test_workers_that_hold_a_small_table_whole_give_the_same_model(holding_all_rows, more):
    (X, y), model = mixed(100), GPUBoostRegressor(learning_rate=0.9, max_depth=2, **more)
    alone = clone(model).fit(X, y)
    assert outcome(model.fit(spread(X), y)) == outcome(alone)
    assert not more or np.array_equal(model.oof_predictions_, alone.oof_predictions_)


@pytest.mark.parametrize("n_models", [1, 2])
def test_ctrl_c_reaches_workers_that_hold_a_small_table_whole(holding_all_rows, n_models):
    (X, y), settings = mixed(), {"learning_rate": 0.1, "n_models": n_models}
    model = GPUBoostRegressor(n_estimators=1_000, callbacks=[at_tree(9, interrupt)], **settings)
    with pytest.raises(KeyboardInterrupt):
        model.fit(spread(X), y)
    expected = GPUBoostRegressor(n_estimators=10 // n_models, **settings).fit(X, y)
    assert np.array_equal(model.predict(X), expected.predict(X))


def test_columns_may_be_named_and_stay_in_line_through_a_shuffle(client):
    X, y = linear()
    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("c").assign(y=y), 5).shuffle("c0")
    for arguments in ((frame, "y"), (frame.drop(columns="y"), frame.y)):
        model = GPUBoostRegressor(n_estimators=30, learning_rate=0.3).fit(*arguments)
        assert model.score(X, y) > 0.8


def test_bounds_may_be_named_and_the_log_reaches_the_users_process(client, capfd):
    X, y = censored(mixed(60))
    model = GPUBoostRegressor(loss="aft", aft_loss_distribution_scale=1, n_estimators=3, verbose=2)
    model.set_params(return_train_score=True, eval_metric="concordance")
    model.fit(spread(X.assign(low=y[:, 0], high=y[:, 1])), ["low", "high"])
    assert f"train concordance {model.score(X, y):.5g}" in capfd.readouterr().err
    named = pd.DataFrame(y, columns=["low", "high"])
    assert outcome(model) == outcome(clone(model).fit(X, named))
    pair = clone(model).fit(spread(X), (spread(y[:, 0]), y[:, 1]))
    assert outcome(pair) == outcome(clone(model).fit(X, y))


@pytest.mark.filterwarnings("ignore:Column 'age' has cells")
def test_partitions_of_different_types_give_the_model_of_their_whole(client):
    def partition(number):
        rows = np.arange(60) + 60 * number
        days = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(rows * 7 % 90, "D"))
        return pd.DataFrame(
            {
                "code": pd.Categorical(rows % 5) if number == 1 else rows % 5,
                "day": days.astype(str) if number == 2 else days,
                "age": np.where(rows % 9, rows % 30, "Unknown") if number == 2 else rows % 30,
                "size": pd.Categorical.from_codes(rows % 3, [*"SML"], ordered=True),
            }
        )

    joined = pd.concat(map(partition, range(3)), ignore_index=True)
    rows = np.arange(180)
    y = pd.DataFrame({"u": rows % 5 + rows % 3, "v": [f"${n % 30 + 1},000.50" for n in rows]})
    with dask.config.set({"dataframe.convert-string": False}):
        X = dd.from_map(partition, range(3), enforce_metadata=False)
        model = GPUBoostRegressor(n_estimators=5, monotone_constraints={"size": 1}, has_time=False)
        model.fit(X, spread(y), eval_set=(X, y[["v", "u"]]))
    assert [one["kind"] for one in model.columns_] == ["number", "datetime", "number", "ordinal"]
    assert outcome(model) == outcome(clone(model).fit(joined, y, eval_set=(joined, y)))


def test_predictions_are_lazy_and_keep_the_index(client):
    X, y = mixed()
    X.index += 1_000
    model = GPUBoostClassifier(n_estimators=5).fit(X, np.where(y > 0, "a", "b"))
    labels, shares = model.predict(spread(X)), model.predict_proba(spread(X))
    assert isinstance(labels, dd.Series) and isinstance(shares, dd.DataFrame)
    assert labels.compute().to_dict() == dict(zip(X.index, model.predict(X), strict=True))
    assert np.array_equal(shares.compute(), model.predict_proba(X))
    X, y = linear()
    model = GPUBoostRegressor(n_estimators=5).fit(X, np.c_[y, -y], offset=X[:, :2])
    found = model.predict(da.from_array(X, (70, 1)), offset=da.from_array(X[:, :2], (70, 1)))
    assert np.array_equal(found.compute(), model.predict(X, offset=X[:, :2]))


def test_callbacks_progress_and_warnings_reach_the_users_process(client, capfd):
    (X, y), seen = mixed(), []
    model = GPUBoostRegressor(n_estimators=50, verbose=True)
    model.callbacks = [lambda progress: seen.append(progress.iteration) or len(seen) == 8]
    with pytest.warns(UserWarning, match="'same' is left out") as warned:
        model.fit(spread(X.assign(same=1)), y)
    assert seen == [*range(8)] and model.n_estimators_ == 8 and len(warned) == 1
    assert "Training on" in capfd.readouterr().err


def test_what_cannot_work_is_refused_before_training(client):
    (X, y), model = linear(), GPUBoostRegressor(n_estimators=2)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.fit(spread(X), y[1:])
    with pytest.raises(ValueError, match="NaN") as raised:
        model.fit(spread(X), np.append(y[1:], np.nan))
    assert "whose rows begin at" in raised.value.__notes__[0]
    with pytest.raises(ValueError, match="would gather"):
        OrderedTargetEncoder().fit(spread(X), y)


def test_without_a_client_the_message_says_what_to_do():
    with pytest.raises(ValueError, match=r"dask\.distributed\.Client"):
        GPUBoostRegressor().fit(spread(linear()[0]), linear()[1])


def at_tree(number, action):
    return lambda progress: action() if progress.iteration == number else None


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture
def sigint():
    """A job that a shell starts in the background inherits "ignore"."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("by_signal", [False, True])
def test_ctrl_c_keeps_the_trees_so_far(client, sigint, by_signal):
    X, y = mixed()
    later = threading.Timer(
        0.3, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]
    )
    model = GPUBoostRegressor(n_estimators=1_000, learning_rate=0.1)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callbacks=[at_tree(9, later.start if by_signal else interrupt)]).fit(
            spread(X), y
        )
    assert model.n_estimators_ >= 10 if by_signal else model.n_estimators_ == 10
    expected = GPUBoostRegressor(n_estimators=model.n_estimators_, learning_rate=0.1).fit(X, y)
    assert np.array_equal(model.predict(X), expected.predict(X))


@pytest.mark.parametrize("error", [ZeroDivisionError, MemoryError])
def test_an_error_on_one_worker_ends_the_fit_with_its_cause(client, error):
    calls, victim = [], sorted(client.nthreads())[1]

    def loss(y, raw):
        calls.append(None)
        if len(calls) > 150 and get_worker().address == victim:
            raise error("on purpose")
        return raw - y, 1.0

    model = GPUBoostRegressor(n_estimators=10_000, max_depth=1, loss=loss)
    with pytest.raises(error, match="on purpose"):
        model.fit(spread(linear()[0]), linear()[1])
    assert model.n_estimators_ > 0


def test_a_cancelled_fit_says_so(client):
    def cancel():
        keys = [key for key in client.futures if str(key).startswith("gpuboost-fit-")]
        client.cancel([Future(key, client) for key in keys], force=True)

    model = GPUBoostRegressor(n_estimators=10_000, callbacks=[at_tree(3, cancel)])
    with pytest.raises(CancelledError, match="The fit was cancelled"):
        model.fit(spread(linear()[0]), linear()[1])


def test_a_full_disk_is_named_with_its_worker_and_folder(client):
    def fill(is_full):
        def opened(path, mode="r", *more, **options):
            if "w" in mode and "gpuboost-" in str(path):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return open(path, mode, *more, **options)

        if is_full:
            Path.open, Path.usual_open = opened, Path.open
        else:
            Path.open = Path.usual_open

    address, folder = max(client.run(lambda dask_worker: dask_worker.local_directory).items())
    client.run(fill, True, workers=[address])
    try:
        with pytest.raises(OSError, match=f"{address} cannot keep its rows in {folder}: No space"):
            GPUBoostRegressor(n_estimators=2).fit(spread(linear()[0]), linear()[1])
    finally:
        client.run(fill, False, workers=[address])


def test_a_task_that_outlasts_its_fit_leaves_no_rows_on_the_disk(client):
    client.run(job.clear_up, "ended")
    late = client.submit(staging.stage_table, "ended", linear()[0])
    with pytest.raises(CancelledError, match="The fit has ended"):
        late.result()


def test_a_fit_survives_a_client_whose_list_of_workers_is_out_of_date(client, monkeypatch):
    monkeypatch.setattr(client, "scheduler_info", lambda **_: {"workers": {}})
    monkeypatch.setattr("gpuboost.estimators.on_dask.follower._ROLL_CALL_SECONDS", 0)
    model = GPUBoostRegressor(n_estimators=3).fit(spread(linear()[0]), linear()[1])
    assert model.n_estimators_ == 3


def test_two_fits_at_once_both_finish(client):
    X, y = linear()

    def fitted(seed):
        with client.as_current():
            return content(GPUBoostRegressor(n_estimators=5, random_state=seed).fit(spread(X), y))

    with ThreadPoolExecutor(2) as threads:
        found = list(threads.map(fitted, range(2)))
    assert found == [
        content(GPUBoostRegressor(n_estimators=5, random_state=n).fit(X, y)) for n in range(2)
    ]


def test_a_fit_opens_no_port_and_the_commands_cluster_listens_on_loopback_alone(client):
    def ports():
        processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
        return {
            one.laddr for p in processes for one in p.net_connections() if one.status == "LISTEN"
        }

    before, during = ports(), []
    model = GPUBoostRegressor(n_estimators=2, callbacks=[lambda _: during.append(ports())])
    model.fit(spread(linear()[0]), linear()[1])
    assert during == [before] * 2 and {address.ip for address in before} == {"127.0.0.1"}


def test_a_cpu_worker_and_a_gpu_worker_give_the_same_model(client):
    def plug_in(dask_worker):
        dask_worker.card = emulated()
        dask_worker.machine = dask_worker.card.__enter__()

    def unplug(dask_worker):
        dask_worker.card.__exit__(None, None, None)
        return dask_worker.machine.totals["launches"]

    last = sorted(client.nthreads())[-1:]
    client.run(plug_in, workers=last)
    try:
        model = GPUBoostRegressor(n_estimators=2, max_depth=2, max_bin=7)
        assert_the_cluster_changes_nothing(model, *mixed(), {})
    finally:
        launches = client.run(unplug, workers=last)
    assert launches[last[0]] > 0


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_the_command_line_joins_a_cluster(client, ending, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = mixed()
    getattr(X.assign(y=y), f"to_{ending}")(f"t.{ending}", index=False)
    line = f"fit t.{ending} --target y --n-estimators 3 --eval-set t.{ending} -o".split()
    assert run([*line, "alone.gpb"]) == 0
    assert run([*line, "joined.gpb", "--scheduler", client.scheduler.address]) == 0
    assert Path("joined.gpb").read_bytes() == Path("alone.gpb").read_bytes()


def test_the_command_lines_own_workers_reuse_freed_memory(monkeypatch):
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)  # earlier clusters leave it here
    with Cluster(workers=1).joined():
        (names,) = get_client().run(lambda: [*os.environ]).values()
    assert "OMP_NUM_THREADS" in names and "MALLOC_TRIM_THRESHOLD_" not in names


def test_a_killed_worker_ends_the_fit_which_resumes_on_fewer(client, tmp_path):
    X, y = mixed()
    model = GPUBoostRegressor(n_estimators=60, max_depth=2, boosting_type="ordered")
    expected, victim = content(clone(model).fit(X, y)), max(client.run(os.getpid).items())
    model.set_params(checkpoint_path=tmp_path / "fit.checkpoint", checkpoint_interval=0)
    model.callbacks = [at_tree(40, lambda: os.kill(victim[1], signal.SIGKILL))]
    with pytest.raises(ConnectionError, match=f"{victim[0]} was lost"):
        model.fit(spread(X), y)
    assert 0 < model.n_estimators_ <= 41
    client.wait_for_workers(3)
    seen = []
    with sized(client, 2):
        model.set_params(callbacks=[lambda progress: seen.append(progress.iteration)])
        assert content(model.fit(spread(X), y)) == expected and seen[0] >= 25
