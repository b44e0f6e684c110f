PYTHON ?= python3
BIN := .venv/bin
BACKENDS := numpy,jax,torch,strict,strict-no-x64

# For the runs on other machines. SHARE=0.1 takes a seeded tenth of each op's cases.
SHARE ?= 1
ARM_TARGETS ?= neon neondot neoni8mm
INT8_MODELS ?= mobilenet_v2_int8 resnet50_int8
BUILD ?= build
REPORTS := $(BUILD)/reports
NATIVE := $(REPORTS)/$(shell uname -m).json
MODEL_OPTIONS = $(foreach name,$(INT8_MODELS),--int8-model \
	"$$($(BIN)/python -c 'from benchmarks import zoo; print(zoo.model("$(name)"))')")
CONFORM = $(BIN)/anyop conform --timeout 3600 --share $(SHARE) $(MODEL_OPTIONS)
# Each target runs on a processor that has no more than it needs.
CPU_neon := cortex-a72
CPU_neondot := neoverse-n1
CPU_neoni8mm := max,pauth=off,sve=off,sme=off
on_arm = ANYOP_TARGET=$(1) QEMU_CPU=$(CPU_$(1))
QEMU := --python $(BUILD)/arm/qemu-python

.PHONY: demo test lint conform faults docs site matrix bench
.PHONY: conform-native conform-arm conform-arm-short conform-windows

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

conform-native: .venv/develop.stamp | $(REPORTS)
	$(CONFORM) --json $(NATIVE)

conform-on-%: $(BUILD)/arm/qemu-python | $(REPORTS)
	$(call on_arm,$*) $(CONFORM) $(QEMU) --json $(REPORTS)/$*-emulated.json

conform-arm: conform-native $(ARM_TARGETS:%=conform-on-%)
	$(BIN)/anyop conform --compare $(NATIVE) $(ARM_TARGETS:%=$(REPORTS)/%-emulated.json) \
		--html $(REPORTS)/arm.html

# A case or two of every op, and then the ops for which the other targets have their own code.
conform-arm-short: $(BUILD)/arm/qemu-python
	$(call on_arm,neon) $(BIN)/anyop conform $(QEMU) --timeout 600 --share 0.01
	$(call on_arm,neondot) $(BIN)/anyop conform $(QEMU) --timeout 600 --share 0.05 --ops IntegerMatMul
	$(call on_arm,neoni8mm) $(BIN)/anyop conform $(QEMU) --timeout 600 --share 0.05 --ops IntegerMatMul

conform-windows: conform-native $(BUILD)/windows/wine-python
	$(CONFORM) --python $(BUILD)/windows/wine-python --json $(REPORTS)/windows-emulated.json
	$(BIN)/anyop conform --compare $(NATIVE) $(REPORTS)/windows-emulated.json \
		--html $(REPORTS)/windows.html

faults: .venv/develop.stamp
	$(BIN)/python -m tests.conformance.generated_faults

docs: .venv/develop.stamp
	$(BIN)/python -m docs.generate

site: .venv/site.stamp
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . $(BUILD)/site
	cp $(BUILD)/site/README.html $(BUILD)/site/index.html

# It takes the machines from the reports that conform-arm and conform-windows have left.
matrix: .venv/develop.stamp
	$(BIN)/anyop conform --compare $(NATIVE) $(REPORTS)/*-emulated.json \
		--markdown $(REPORTS)/machines.md
	$(BIN)/anyop conform -b $(BACKENDS) --timeout 300 --markdown $(REPORTS)/backends.md
	cat docs/generate/matrix-heading.txt $(REPORTS)/machines.md >docs/conformance-matrix.md
	(printf '\n## By backend\n\n' && cat $(REPORTS)/backends.md) >>docs/conformance-matrix.md

bench: .venv/develop.stamp
	$(BIN)/python -m benchmarks

$(REPORTS):
	mkdir -p $@

$(BUILD)/arm/qemu-python: .ci/set-up-arm .ci/wheels .venv/develop.stamp
	.ci/set-up-arm $(BIN)/python $(@D)

$(BUILD)/windows/wine-python: .ci/set-up-windows .ci/wheels .venv/develop.stamp
	.ci/set-up-windows $(BIN)/python $(@D)

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"

.venv/runtime.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[image,jax]"
	touch $@

.venv/site.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --group site
	touch $@

.venv/develop.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[conformance,dask,image,jax]" --group test --group lint
	touch $@
