"""The dates in a pandas index, which no tree splits on but which may show the rows' order."""

import numpy as np


def dates_of_index(table: object) -> np.ndarray | None:
    """Return seconds since 1970 from the first level of a frame's index that holds dates."""
    index = getattr(table, "index", None)
    for level in range(getattr(index, "nlevels", 0)):
        dates = index.get_level_values(level)  # type: ignore[union-attr]
        if hasattr(dates, "to_timestamp"):  # periods
            dates = dates.to_timestamp()
        if getattr(dates, "tz", None) is not None:
            dates = dates.tz_convert(None)
        if dates.dtype.kind == "M" or dates.inferred_type == "date":
            instants = np.asarray(dates, "datetime64[ms]")
            return (instants - np.datetime64(0, "ms")) / np.timedelta64(1, "s")
    return None
