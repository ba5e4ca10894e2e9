PYTHON ?= python3
VENV ?= .venv
ONLY ?= overhead lines scale allocator chunks storing forecast
BIN = $(VENV)/bin

.PHONY: demo test quick gallery lint bench

demo: $(VENV)/.lab  ## open JupyterLab on a copy of the lessons
	$(BIN)/nbmemkit lessons

test: $(VENV)/.test  ## everything; a test that lacks a system program skips, and says which
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

quick: $(VENV)/.test  ## the tests that start no kernel, cluster or browser
	$(BIN)/pytest tests/unit $(ARGS)

gallery: $(VENV)/.test  ## notebooks that run out of memory: is the cause named, and does the fix cure?
	$(BIN)/pytest -n 2 -rA --tb=short tests/gallery $(ARGS)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.bench  ## about two hours, on an otherwise idle machine; ONLY=overhead runs one
	cd benchmarks && for name in $(ONLY); do echo "$$name"; $(abspath $(BIN))/python $$name.py || exit; done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
