PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: install train test lint docs benchmark

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) ".[dev]"
	touch $@

train: .venv/.installed
	$(BIN)/python scripts/train.py model=pcc loss=logistic $(ARGS)

benchmark: .venv/.installed
	$(BIN)/python scripts/benchmark.py $(ARGS)

docs: .venv/.installed
	$(BIN)/python docs/make_api.py > docs/api.md

test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4 $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
