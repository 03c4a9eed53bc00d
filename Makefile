PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-long test-all format protos

demo: .venv/installed
	$(BIN)/demotools quickstart --folder quickstart/$$(date +%Y%m%d-%H%M%S)

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not long"

test-long: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal -m long

test-all: test test-long

format: .venv/installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

protos: .venv/installed-dev
	$(BIN)/python protos/generate.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[all,dev]"
	$(BIN)/python -m pip install -q --no-deps gym-pusht==0.1.8  # It would put pygame over pygame-ce.
	touch $@ .venv/installed
