PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench schemas

demo: .venv/installed
	$(BIN)/streamrank demo

test: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 3 --dist loadfile

bench: .venv/installed-bench
	$(BIN)/python -m tests.benchmarks

schemas: .venv/installed
	$(BIN)/python -m streamrank.schemas schemas

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("streamrank needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed-dev: EXTRAS := [dev]
.venv/installed-bench: EXTRAS := [dev,bench]
.venv/installed .venv/installed-dev .venv/installed-bench: pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv; the first time takes a minute or two."
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".$(EXTRAS)"
	@touch $@
