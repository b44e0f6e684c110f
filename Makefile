PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/runtime.stamp
	$(BIN)/anyop demo

test: .venv/develop.stamp
	$(BIN)/pytest -n auto

lint: .venv/develop.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"

.venv/runtime.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[image]"
	touch $@

.venv/develop.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[conformance,dask,image,jax]" --group test --group lint
	touch $@
