"""Exports a model as a C file and its header. See `docs/deployment.md`."""
