PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable

.PHONY: demo test lint bench scaling soak install compiled

demo: install
	$(BIN)/risksweep run double-descent --executor ray

test: compiled
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These two variables pin NumPy to slow kernels, which would flatter us beside the peers.
bench: .venv/bench-installed compiled
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

scaling: compiled
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks.cluster $(ARGS)

soak: install
	$(BIN)/python -m benchmarks.cluster.soak $(ARGS)

install: .venv/installed

# As pip does for every other package, since Python may be told not to.
compiled: install
	$(BIN)/python -m compileall -q risksweep orchestrator workers

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) '.[dev]'
	touch $@

.venv/bench-installed: .venv/installed
	$(INSTALL) '.[bench]'
	touch $@
