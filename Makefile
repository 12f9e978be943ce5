PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: install demo test lint loadtest

install: $(READY)

demo: $(READY)
	$(BIN)/fewhop demo

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(TESTS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

loadtest: $(READY)
	$(BIN)/python -m loadtest $(if $(FOLDER),"$(FOLDER)") $(OPTIONS)

.venv/.installed: pyproject.toml
	PYTHON="$(PYTHON)" scripts/install
	touch $@
