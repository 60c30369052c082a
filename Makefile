PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test docs dist

demo: .venv/ready
	$(BIN)/crfbench run --suite demo

test: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

docs: .venv/ready
	$(BIN)/python docs/refresh.py

# The wheel is built from the sdist, which proves that one whole.
dist: .venv/ready
	rm -rf dist
	$(BIN)/python -m build

# torch goes in first and alone, so that no other package chooses its build.
.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$$(grep '^torch==' constraints.txt)"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
