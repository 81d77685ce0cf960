"""Measurements beside the peers. `docs/benchmarks.md` gives each command and its results."""
