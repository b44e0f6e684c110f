PYTHON ?= python3
BIN := .venv/bin
BACKENDS := numpy,jax,torch,strict,strict-no-x64

.PHONY: demo test lint conform faults docs matrix bench

demo: .venv/runtime.stamp
	$(BIN)/anyop demo

test: .venv/develop.stamp
	$(BIN)/pytest -n auto

lint: .venv/develop.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

conform: .venv/develop.stamp
	$(BIN)/anyop conform -b $(BACKENDS) --timeout 300

faults: .venv/develop.stamp
	$(BIN)/python -m tests.conformance.generated_faults

docs: .venv/develop.stamp
	$(BIN)/python -m docs.generate

# The peers fail some cases, so this exits with 1 and still writes the page.
matrix: .venv/develop.stamp
	-$(BIN)/anyop conform -b $(BACKENDS),onnxruntime,openvino --markdown docs/conformance-matrix.md

bench: .venv/develop.stamp
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"

.venv/runtime.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[image]"
	touch $@

.venv/develop.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[conformance,dask,image,jax]" --group test --group lint
	touch $@
