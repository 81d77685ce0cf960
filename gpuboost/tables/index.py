"""The dates in a pandas index, which no tree splits on but which may show the rows' order."""

from typing import Any

import numpy as np

from gpuboost.tables.names import is_pandas


def dates_of_index(table: Any) -> np.ndarray | None:
    """Return seconds since 1970 from the first level of a frame's index that holds dates."""
    if not is_pandas(table, "DataFrame", "Series"):
        return None
    for level in range(table.index.nlevels):
        dates = table.index.get_level_values(level)
        if hasattr(dates, "to_timestamp"):  # periods
            dates = dates.to_timestamp()
        if getattr(dates, "tz", None) is not None:
            dates = dates.tz_convert(None)
        if dates.dtype.kind == "M" or dates.inferred_type == "date":
            instants = np.asarray(dates, "datetime64[ms]")
            return (instants - np.datetime64(0, "ms")) / np.timedelta64(1, "s")
    return None
