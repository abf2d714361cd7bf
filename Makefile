PYTHON ?= python3
BIN := .venv/bin
# Without its bytecode, every run of Ansible would take seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test demo lint tools test-slow test-aws rehearse bench soak manifests

test: .venv/.ready
	$(MAKE) --jobs=3 lint tools
	$(BIN)/pytest -n 3 --dist worksteal

demo: .venv/.demo
	@$(BIN)/driftgate demo

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tools: .tools/.ready .tools/wheels/.ready

# What `make test` has no time for.
test-slow: tools
	$(BIN)/pytest -n 3 --dist worksteal -m 'not aws and (slow or (second_tool and not both_tools))'

# The AWS provider takes 1.3 GB, so these tests are left out of `make test`.
test-aws: tools .tools/moto/.ready
	$(BIN)/pytest -n 2 --dist worksteal -m aws

# These install from Debian's packages and PyPI. The image needs root, buildah and debootstrap.
rehearse: tools
	$(BIN)/pytest tests/rehearsals/*.py

bench: tools
	@$(BIN)/python -m benchmarks

soak: tools
	$(BIN)/python -m benchmarks.soak

manifests: .venv/.ready
	$(BIN)/driftgate manifest slack > manifests/slack.json
	$(BIN)/driftgate manifest discord > manifests/discord.json
	$(BIN)/driftgate manifest schema > manifests/driftgate.schema.json

# Compiling every module would take most of the time. Python compiles those it uses as it goes.
.venv/.demo: pyproject.toml constraints.txt
	@echo "Installing driftgate and Ansible into .venv. This happens once."
	@$(PYTHON) -m venv .venv </dev/null
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-compile \
		--constraint constraints.txt --editable '.[ansible]' </dev/null
	@touch $@

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.demo

.tools/.ready: .venv/.ready tests/support/programs.py
	$(BIN)/python -m tests.support.programs
	touch $@

.tools/moto/.ready: .tools/.ready
	$(BIN)/python -m tests.support.programs aws
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet 'moto[server]==5.2.7'
	touch $@

# What the tests need to build and install driftgate with no index.
.tools/wheels/.ready: .venv/.ready
	rm -rf $(@D)
	$(BIN)/pip wheel --quiet --constraint constraints.txt --wheel-dir $(@D) '.[ansible]' hatchling
	rm $(@D)/driftgate-*.whl
	touch $@
