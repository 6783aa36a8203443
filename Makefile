PYTHON ?= python3
BIN := .venv/bin
# The end-to-end tests spend much of their time waiting, so two cores keep three workers busy.
WORKERS ?= 3
PYTEST := $(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadgroup --no-loadscope-reorder \
	--durations=20

# With it, each of a stack's processes would compile all of Remit again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup lint test test-end-to-end test-in-memory demo bench chaos spark schemas pins

setup: .venv/installed

.venv/bin/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/installed: pyproject.toml constraints.txt | .venv/bin/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt \
		--compile-bytecode --editable . --group dev
	touch $@

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST)

test-end-to-end: setup
	$(PYTEST) tests/e2e

test-in-memory: setup
	$(PYTEST) --ignore=tests/e2e

demo: setup
	@$(BIN)/python examples/mining/demo.py

# All of them, or some: make bench ONLY="standard crashes"
bench: setup
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt \
		--compile-bytecode --group bench
	$(BIN)/python -m tests.benchmarks $(ONLY)

# The long versions of the simulation and of the faults on real Kafka.
chaos: setup
	$(BIN)/python -m tests.simulation.simulator 0 9999
	$(BIN)/python -m tests.chaos.storm --brokers 1
	$(BIN)/python -m tests.chaos.storm --brokers 3

# Runs the Spark recipe of docs/bi.md, and compares its totals with the results.
spark: setup
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt --group spark
	$(BIN)/python -m tests.spark.check

# Writes schemas/avro and schemas/asyncapi.yaml from the typed records.
schemas: setup
	$(BIN)/python -m remit_schemas.generate schemas

# Pins every dependency to its newest version.
pins: | .venv/bin/uv
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --no-header \
		--no-annotate pyproject.toml --group dev --group bench --group spark \
		--output-file constraints.txt
