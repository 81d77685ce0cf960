PYTHON ?= python3
BIN := .venv/bin
# The extra that suits the installed driver; empty without one. From 610 on it says "UMD".
DRIVER := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA \(UMD \)*Version: *\([0-9]*\).*/\2/p')
CUDA := $(if $(DRIVER),$(if $(filter 12,$(DRIVER)),cuda12,cuda13))
comma := ,

.PHONY: demo test lint

demo: .venv/demo
	$(BIN)/python -m examples.demo

test: .venv/test
	$(BIN)/python -m pytest -q -n auto --dist worksteal

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/demo: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -qq --no-compile -e '.[demo$(if $(CUDA),$(comma)$(CUDA))]'
	touch $@

# The tests compile the kernels with NVRTC even where there is no GPU.
.venv/test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -qq --no-compile -e '.[test,$(or $(CUDA),cuda13)]'
	touch $@
