import weakref

import numpy as np

from gpuboost.backends.structs import Measurement, Rows
from gpuboost.runtime.launcher import Launcher
from gpuboost.runtime.marshal import Marshal


def test_a_struct_is_packed_once_and_keeps_no_array_alive(gpu):
    launcher = Launcher(0)
    marshal, order = Marshal(launcher.cupy.ndarray), launcher.put(np.arange(8))
    job = Measurement(launcher.put(np.zeros(1)), 0, 0, 0, 8, 1, 0, 0, False)

    def packed(rows):
        return marshal.values("ranking_metrics.weights_by_label", (job, rows, 0, order, order))[0][
            1
        ]

    rows = Rows(launcher.put(np.zeros(8, np.float32)), None, False, 1, 8, 8)
    first = packed(rows)
    assert packed(rows) is first and first["targets"] == rows.targets.data.ptr
    assert packed(rows._replace(n_rows=7))["n_rows"] == 7
    targets, kept = weakref.ref(rows.targets), weakref.ref(first)
    del rows, first
    assert targets() is None and kept() is None
