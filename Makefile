PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test quick lint

demo: $(VENV)/.lab  ## open JupyterLab on the first notebook
	$(BIN)/jupyter lab notebooks/01-tour.ipynb

test: $(VENV)/.test  ## everything; a test that lacks a system program skips, and says which
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

quick: $(VENV)/.test  ## the tests that start no kernel, cluster or browser
	$(BIN)/pytest tests/unit $(ARGS)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
