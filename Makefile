PYTHON ?= python3
BIN := .venv/bin
FLOORS := .venv/floors
# The tests start hundreds of processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test test-slow test-floors demo lint chaos

test: .venv/.dev
	$(BIN)/pytest -n 3 -m "not slow" $(ARGS)

test-slow: .venv/.dev
	$(BIN)/pytest -n 3 -m slow $(ARGS)

test-floors: $(FLOORS)/.ready
	$(FLOORS)/bin/python -m tests.floors --check
	$(FLOORS)/bin/pytest -n 3 -m "not slow" $(ARGS)

chaos: FAULTS ?= 500
chaos: SEED ?= 1729
chaos: .venv/.dev
	CHAOS_FAULTS=$(FAULTS) CHAOS_SEED=$(SEED) $(BIN)/pytest -n 2 -raP tests/chaos/test_chaos.py $(ARGS)

demo: .venv/.base
	$(BIN)/python examples/orders.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[dev]'
	touch $@ .venv/.base

$(FLOORS)/.ready: pyproject.toml tests/floors.py
	$(PYTHON) -m venv $(FLOORS)
	$(FLOORS)/bin/python -m pip install --quiet --disable-pip-version-check packaging
	$(FLOORS)/bin/python -m tests.floors > $(FLOORS)/constraints.txt
	$(FLOORS)/bin/python -m pip install --quiet --disable-pip-version-check -c $(FLOORS)/constraints.txt -e '.[dev]'
	touch $@

.PHONY: reference
reference: .venv/.dev
	$(BIN)/python -m scripts.reference

.PHONY: verify
STEPS ?= 1000000
verify: .venv/.dev
	ALKSTORE_VERIFY=1 ALKSTORE_MODEL_STEPS=$(STEPS) $(BIN)/pytest -n 2 --maxschedchunk 1 -rP tests/model tests/domain

.PHONY: mutate
mutate: .venv/.dev
	$(BIN)/python -m tests.mutation $(ARGS)

.PHONY: bench
# litequeue needs 3.12. On 3.11 pip would quietly take an old release of it.
BENCH_PYTHON ?= python3.12
bench: bench/.venv/.ready
	bench/.venv/bin/python -m bench $(ARGS)

bench/.venv/.ready: pyproject.toml bench/requirements.txt
	$(BENCH_PYTHON) -m venv bench/.venv
	bench/.venv/bin/python -m pip install --quiet --disable-pip-version-check -e '.[postgres,dashboard]' -r bench/requirements.txt
	touch $@
