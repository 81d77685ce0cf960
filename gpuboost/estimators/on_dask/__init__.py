"""A fit on a Dask cluster. `driver` runs in the user's process, and `job` on each worker."""
