"""What an editor's type checker makes of the public names."""

import subprocess
import sys

PROGRAM = """
from typing import assert_type
import numpy as np
from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor, OrderedTargetEncoder

X, y = np.zeros((9, 2)), np.zeros(9)
assert_type(GPUBoostClassifier(max_depth=3).fit(X, y), GPUBoostClassifier)
assert_type(GPUBoostRegressor(loss="huber").fit(X, y), GPUBoostRegressor)
assert_type(GPUBoostRanker().fit(X, y, group_id=y), GPUBoostRanker)
assert_type(OrderedTargetEncoder(smooth=2).fit(X, y), OrderedTargetEncoder)
GPUBoostClassifier(depth=3)
GPUBoostRegressor(depth=3)
GPUBoostRanker(depth=3)
OrderedTargetEncoder(depth=3)
"""


def test_fit_returns_the_estimators_type_and_unknown_parameters_are_rejected(
    pytestconfig, tmp_path
):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "program.py"]
    checked = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    errors = [line for line in checked.stdout.splitlines() if ": error: " in line]
    assert len(errors) == 4, checked.stdout + checked.stderr
    assert all('Unexpected keyword argument "depth"' in line for line in errors), errors
