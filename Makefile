PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --editable
PYTEST := $(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal

.PHONY: demo test lint bench gpu

demo: .venv/.core
	$(BIN)/elicit demo

# The second run takes the path of a GPU, and of whatever the lane compiler leaves to XLA.
test: .venv/.dev
	$(PYTEST)
	ELICIT_JAX_XLA_ONLY=1 $(PYTEST) tests/test_rules.py tests/test_hard_cases.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks

# In the environment of $(PYTHON), so that it needs no network. That needs ".[cuda,dev,bench]".
gpu:
	$(PYTHON) -m benchmarks.gpu --check
	$(PYTHON) -m pytest -n auto --maxprocesses 12 tests/test_gpu.py
	$(PYTHON) -m benchmarks.gpu

.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.core
	$(INSTALL) ".[$*]"
	touch $@
