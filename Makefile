PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed .venv/.kernels

.PHONY: install demo test lint loadtest

install: $(READY)

demo: $(READY)
	$(BIN)/fewhop demo

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(TESTS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

loadtest: $(READY)
	$(BIN)/python -m loadtest $(if $(FOLDER),"$(FOLDER)") $(OPTIONS)

.venv/.installed: pyproject.toml
	PYTHON="$(PYTHON)" scripts/install
	touch $@

# Numba's cache does not notice a change to a helper that a kernel inlines from another file.
.venv/.kernels: $(shell find core -name '*.py') | .venv/.installed
	find core -name '*.nb[ic]' -delete
	touch $@
