import re

import numpy as np
import pytest

from gpuboost.backends import codes
from gpuboost.model.links import Link
from gpuboost.runtime import kernels
from gpuboost.runtime.launcher import Launcher


@pytest.mark.parametrize("kind", [codes.Gradient, codes.Measure, codes.Cells, codes.State, Link])
def test_the_kernels_number_things_as_python_does(kind):
    names = re.search(
        rf"namespace {kind.__name__} {{\s*enum {{(.*?)}}", kernels.read("codes.cuh"), re.S
    )
    assert dict(enumerate(re.findall(r"\w+", names[1]))) == {one.value: one.name for one in kind}


def test_a_launch_with_wrong_arguments_is_refused(gpu):
    launcher = Launcher(0)
    keys = launcher.put(np.arange(8))
    with pytest.raises(TypeError, match="takes 3 arguments"):
        launcher.over("statistics.mark_new_keys", 8, keys, 8)
    with pytest.raises(TypeError, match="n must be an integer"):
        launcher.over("statistics.mark_new_keys", 8, keys, 8.0, keys)
    for wrong in (np.arange(8), keys[::2], keys.astype(np.int32)):
        with pytest.raises(TypeError, match="sorted must be a C-ordered device array of i64"):
            launcher.over("statistics.mark_new_keys", 8, wrong, 8, keys)
