PYTHON ?= python3
BIN := .venv/bin

.PHONY: test lint tools test-aws

test: lint tools
	$(BIN)/pytest -n 3 --dist worksteal

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tools: .tools/.ready

# The AWS provider takes 1.3 GB, so these tests are left out of `make test`.
test-aws: tools
	$(BIN)/python -m tests.support.programs aws
	$(PYTHON) -m venv .tools/moto
	.tools/moto/bin/pip install --quiet 'moto[server]'
	$(BIN)/pytest -m aws

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

.tools/.ready: .venv/.ready tests/support/programs.py
	$(BIN)/python -m tests.support.programs
	touch $@
