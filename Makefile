PYTHON ?= python3
VENV ?= .venv
ONLY ?= overhead lines scale allocator chunks storing forecast
GUEST ?= ../shared/tools/guest.sh
OLDEST = $(VENV)/oldest
BIN = $(VENV)/bin

.PHONY: demo test quick gallery oldest kills lint bench

demo: $(VENV)/.lab  ## open JupyterLab on a copy of the lessons
	$(BIN)/nbmemkit lessons

test: $(VENV)/.test  ## all but the gallery's lengthy cases; a test that lacks a system program skips, and says which
	$(BIN)/pytest -n 2 --dist loadfile -m "not lengthy" $(ARGS)

quick: $(VENV)/.test  ## the tests that start no kernel, cluster or browser
	$(BIN)/pytest tests/unit $(ARGS)

gallery: $(VENV)/.test  ## notebooks that run out of memory: is the cause named, and does the fix cure?
	$(BIN)/pytest -n 2 -rA --tb=short tests/gallery $(ARGS)

oldest: $(OLDEST)/.test  ## the tests again, on the lowest version of each dependency
	$(OLDEST)/bin/pytest -n 2 --dist loadfile $(ARGS)

kills: $(VENV)/.test  ## real out-of-memory kills, in the emulated Linux guest that GUEST starts
	GUEST=$(abspath $(GUEST)) $(BIN)/pytest tests/kills/real_kills.py $(ARGS)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.bench  ## about two hours, on an otherwise idle machine; ONLY=overhead runs one
	cd benchmarks && for name in $(ONLY); do echo "$$name"; $(abspath $(BIN))/python $$name.py || exit; done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(OLDEST)/.test: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	sed -n '/^dependencies/,/^]/{s/\[.*\]//; s/^ *"\(.*\)>=\(.*\)",/\1==\2/p}' pyproject.toml > $(OLDEST)/lowest.txt
	$(OLDEST)/bin/python -m pip install --quiet uv  # pip searches for many minutes
	$(OLDEST)/bin/uv pip install --quiet --compile-bytecode --python $(OLDEST) --constraint $(OLDEST)/lowest.txt --editable ".[test]" \
		google-crc32c  # without it, importing the oldest zarr prints a warning
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
