import io
from types import SimpleNamespace

import pyarrow.csv
import pytest

from gpuboost.cli import run
from tests.cli.customers import customers


@pytest.fixture
def gpuboost(tmp_path, monkeypatch, capfd):
    """Runs the command in a folder that holds clean.csv."""
    monkeypatch.chdir(tmp_path)
    customers().to_csv("clean.csv", index=False)

    def call(line, *more, fails=False):
        status = run([*line.split(), *more])
        out, err = capfd.readouterr()
        assert (status != 0) == fails, err
        if fails:
            assert len(err.splitlines()) == 1
        return SimpleNamespace(out=out, err=err, table=lambda: _table(out))

    return call


def _table(text):
    return pyarrow.csv.read_csv(io.BytesIO(text.encode())).to_pandas()
