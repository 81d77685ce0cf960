"""Run a module with a mock card, as in `python -m tests.mock_card pytest tests/kernels`."""

import runpy
import sys

from tests.mock_card import install

if __name__ == "__main__":
    install()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
