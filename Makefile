PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: run test lint bench schema lock

run: $(INSTALLED)
	$(BIN)/podkeel serve $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

schema: $(INSTALLED)
	$(BIN)/python charts/generate.py

# Needs uv. ARGS=--upgrade moves to the newest releases.
LOCK := uv pip compile pyproject.toml --quiet --universal --python-version 3.15 --no-header --no-annotate
lock:
	$(LOCK) $(ARGS) -o requirements.txt
	$(LOCK) $(ARGS) --extra dev -c requirements.txt -o requirements-dev.txt

$(INSTALLED): pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("podkeel needs Python 3.15 or later: make PYTHON=python3.15")'
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@
