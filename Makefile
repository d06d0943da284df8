PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: serve quick test lint openapi bench lock

# FAST=1 adds the compiled engine.
serve: $(VENV)/.runtime $(if $(FAST),$(VENV)/.fast)
	$(BIN)/downslope serve $(ARGS)

# Under a minute on two cores. It leaves out the browser, Node, Numba and job processes.
quick: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist loadfile @tests/quick.txt $(ARGS)

# A file's tests stay in one process, with the server or the browser that they share. ARGS=-n0 runs in this one.
test: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: $(VENV)/.dev
	$(BIN)/python -m tests.api.example_replies
	$(BIN)/downslope openapi > openapi/openapi.json

bench: $(VENV)/.peers $(VENV)/.fast
	$(BIN)/python -m benchmarks $(ARGS)

# Pins every dependency for all platforms. Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --group dev --extra fast --no-emit-package numba --no-emit-package llvmlite -o requirements/dev.txt
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -c requirements/dev.txt -o requirements/runtime.txt
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --extra fast -c requirements/dev.txt -o requirements/fast.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The installed metadata hold a copy of the version in __init__.py.
$(VENV)/.runtime: requirements/runtime.txt pyproject.toml service/downslope/__init__.py | $(BIN)/python
	$(BIN)/pip install --quiet -r requirements/runtime.txt -e .
	touch $@

$(VENV)/.fast: requirements/fast.txt $(VENV)/.runtime
	$(BIN)/pip install --quiet -r requirements/fast.txt
	touch $@

$(VENV)/.dev: requirements/dev.txt $(VENV)/.runtime
	$(BIN)/pip install --quiet -r requirements/dev.txt
	touch $@

$(VENV)/.peers: $(VENV)/.dev
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --group peers -c requirements/dev.txt
	touch $@
