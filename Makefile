PYTHON ?= python3
BIN := .venv/bin
FLOORS := .venv/floors
DJANGO6 := .venv/django6
# The tests start hundreds of processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test test-slow test-floors test-django6 demo lint chaos

test: .venv/.dev
	$(BIN)/pytest -n 3 -m "not slow" $(ARGS)

test-slow: .venv/.dev
	$(BIN)/pytest -n 3 -m slow $(ARGS)

test-floors: $(FLOORS)/.ready
	$(FLOORS)/bin/python -m tests.floors --check
	$(FLOORS)/bin/pytest -n 3 -m "not slow" $(ARGS)

# With Django 5.2 the tests of django.tasks skip. Here they fail instead. The other files need this Python, 3.12 or
# later, to meet eager tasks.
test-django6: $(DJANGO6)/.ready
	ALKSTORE_TEST_DJANGO6=1 $(DJANGO6)/bin/pytest -n 3 tests/django_app tests/integrations/test_django.py \
		tests/contract/tasks/test_async_handlers.py tests/contract/tasks/test_running_workers.py \
		tests/faults/worker/test_failed_outcomes.py $(ARGS)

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

# pip would compile every installed module, and the tests import few of them.
.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -e '.[dev]'
	touch $@ .venv/.base

$(FLOORS)/.ready: pyproject.toml tests/floors.py
	$(PYTHON) -m venv $(FLOORS)
	$(FLOORS)/bin/python -m pip install --quiet --disable-pip-version-check packaging
	$(FLOORS)/bin/python -m tests.floors > $(FLOORS)/constraints.txt
	$(FLOORS)/bin/python -m pip install --quiet --disable-pip-version-check -c $(FLOORS)/constraints.txt -e '.[dev]'
	touch $@

# Django 6 needs Python 3.12. A shim of pyenv's runs only the versions that PYENV_VERSION lists.
DJANGO6_PYTHON ?= $(shell export PYENV_VERSION="$$(pyenv versions --bare 2>/dev/null | paste -sd: -)"; \
	for python in $(PYTHON) python3.12 python3.13 python3.14; do \
	$$python -c 'import sys; assert sys.version_info >= (3, 12); print(sys.executable)' 2>/dev/null && break; done)

$(DJANGO6)/.ready: pyproject.toml Makefile
	$(or $(DJANGO6_PYTHON),$(error Django 6 needs Python 3.12 or later; name one with DJANGO6_PYTHON=)) -m venv $(DJANGO6)
	$(DJANGO6)/bin/python -m pip install --quiet --disable-pip-version-check -e '.[dashboard,postgres,reload,testing]' \
		'django>=6,<7' aiosqlite gunicorn httpx playwright psycopg2-binary pytest pytest-django pytest-timeout pytest-xdist
	touch $@

.PHONY: reference
reference: .venv/.dev
	$(BIN)/python -m scripts.reference

.PHONY: verify
STEPS ?= 1000000
verify: SEED ?= 0
verify: .venv/.dev
	ALKSTORE_VERIFY=1 ALKSTORE_MODEL_STEPS=$(STEPS) ALKSTORE_MODEL_SEED=$(SEED) \
		$(BIN)/pytest -n 2 --maxschedchunk 1 -rP tests/model tests/domain

.PHONY: full-size
full-size: .venv/.dev
	ALKSTORE_FULL_SIZE=1 $(BIN)/pytest -s $(addprefix tests/faults/,test_keys_under_load.py test_workflows_under_kills.py test_large_joins.py)

.PHONY: power-loss
power-loss: CUTS ?= 500
power-loss: SEED ?= 1729
power-loss: .venv/.dev
	POWER_LOSS_CUTS=$(CUTS) POWER_LOSS_SEED=$(SEED) $(BIN)/pytest -n 2 -raP --show-capture=stdout tests/power_loss $(ARGS)

.PHONY: failover upgrade
failover upgrade: SEED ?= 1729
failover: FAILOVERS ?= 20
failover: .venv/.dev
	DRILL_FAILOVERS=$(FAILOVERS) DRILL_SEED=$(SEED) $(BIN)/pytest -raP tests/drills/test_failover.py tests/drills/test_replication.py $(ARGS)

upgrade: UPGRADES ?= 10
upgrade: .venv/.dev
	DRILL_UPGRADES=$(UPGRADES) DRILL_SEED=$(SEED) $(BIN)/pytest -raP tests/drills/test_upgrade.py tests/versioning/test_beside_1_0.py $(ARGS)

.PHONY: versions
versions:
	$(PYTHON) -m tests.versions $(ARGS)

# The test left out lists the methods that do no I/O, and 1.1 adds one, find_jobs.
.PHONY: test-1.0
test-1.0: .venv/.dev
	rm -rf .venv/1.0 && mkdir .venv/1.0 && git archive b839ac6 tests pyproject.toml | tar -xC .venv/1.0
	cd .venv/1.0 && ../bin/pytest -n 3 -p no:django tests/contract $(ARGS) \
		--deselect 'tests/contract/test_public_names.py::test_whatever_does_io_is_awaited[Store]'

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
