"""The replay of a fit on an idle card. No time is asserted."""

import json

import pytest

from benchmarks import host_time
from benchmarks.replay import Record
from tests.mock_card import on_mock_card


def test_host_time_replays_default_and_sharded_fits_to_their_models(tmp_path):
    X, y = host_time.like_adult(200)
    X.assign(target=y, is_test=X.index < 50).to_parquet(tmp_path / "people.parquet")
    options = ["--works", "small", "categories", "sharded", "--rows", "500", "--repeats", "1"]
    files = ["--table", str(tmp_path / "people.parquet"), "--output", str(tmp_path / "out.json")]
    host_time.main([*options, *files])
    small, by_row, sharded = json.loads((tmp_path / "out.json").read_text())["works"].values()
    assert min(small["launches"], by_row["launches"]) > 10 * sharded["launches"] > 0


@on_mock_card()
def test_a_replay_computes_nothing_and_fails_if_it_reads_other_arrays(driver):
    import cupy

    record = Record(driver)
    with record.recording():
        assert (cupy.arange(3) * 2).get().tolist() == [0, 2, 4]
    with record.replaying():
        assert (cupy.arange(3) * 5).get().tolist() == [0, 2, 4]
    with pytest.raises(Exception, match="other arrays"), record.replaying():
        cupy.arange(4).get()
    with pytest.raises(RuntimeError, match="read less"), record.replaying():
        pass
