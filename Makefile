PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint floors benchmarks

demo: $(VENV)/.plain
	$(BIN)/python examples/demo.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests, with each dependency at the lowest version that pyproject.toml allows.
floors: $(VENV)/.test
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv venv -q --clear --python $(BIN)/python build/floors
	$(BIN)/uv pip compile -q pyproject.toml --resolution lowest-direct --no-deps \
		--python build/floors -o build/floors.txt
	$(BIN)/uv pip install -q --python build/floors -c build/floors.txt -e '.[test]'
	build/floors/bin/python -m pytest -q -n auto --maxprocesses 4

benchmarks: $(VENV)/.test
	$(BIN)/python -m pip install -q -e '.[benchmarks]'
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plain: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[test,lint]'
	touch $@
