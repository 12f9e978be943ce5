PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: install demo test lint docs loadtest

install: $(READY)

demo: $(READY)
	$(BIN)/fewhop demo $(if $(DATASET),--dataset $(DATASET))

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -P -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(TESTS)

lint: $(READY)
	$(BIN)/python -m ruff check
	$(BIN)/python -m ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m mypy

docs: $(READY)
	$(BIN)/python scripts/reference.py

loadtest: $(READY)
	$(BIN)/python -m loadtest $(if $(FOLDER),"$(FOLDER)") $(OPTIONS)

.venv/.installed: pyproject.toml
	PYTHON="$(PYTHON)" scripts/install
	touch $@
