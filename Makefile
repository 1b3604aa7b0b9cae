PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable

.PHONY: demo test lint bench scaling soak install

demo: install
	$(BIN)/risksweep run double-descent --executor ray

test: install
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These two variables pin NumPy to slow kernels, which would flatter us beside the peers.
bench: .venv/bench-installed
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

scaling: install
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks.cluster $(ARGS)

soak: install
	$(BIN)/python -m benchmarks.cluster.soak $(ARGS)

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) '.[dev]'
	touch $@

.venv/bench-installed: .venv/installed
	$(INSTALL) '.[bench]'
	touch $@
