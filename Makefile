PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt

.PHONY: demo test lint pytest wheel-check lowest-check
demo: .venv/plain-installed
	$(BIN)/crownmap demo

test: lint pytest

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/dev-installed
	$(BIN)/pytest

wheel-check: .venv/dev-installed
	bash .ci/wheel-check

lowest-check: .venv/dev-installed
	bash .ci/lowest-check

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/plain-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	touch $@
