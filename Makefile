PYTHON ?= python3
BIN := .venv/bin
LINKS := $(addprefix src/cropscout/,curation model pipelines)

.PHONY: demo test setup

demo: setup
	$(BIN)/curate demo

test: setup $(LINKS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --cache-dir .import_linter_cache
	$(BIN)/pytest

setup: .venv/.installed .venv/.mongod

# mypy, import-linter and editors go by the folders, and not by `__path__`.
$(LINKS):
	ln -s ../../$(@F) $@

.venv/.installed: pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "cropscout needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

.venv/.mongod: .venv/.installed
	sh scripts/install-mongod.sh .venv
	touch $@
