PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-generic docs dist

demo: .venv/ready
	$(BIN)/crfbench run --suite demo

test: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

# The kernels as an x86-64 processor with no AVX and no fused multiply-add runs them.
KERNEL_TESTS := gnn/test_arithmetic gnn/test_sparse gcrf/test_numerics gcrf/test_objectives gcrf/test_pairwise \
	gcrf/test_sparse_solver gcrf/test_joint

test-generic: .venv/ready
	NUMBA_CPU_NAME=x86-64 NUMBA_CPU_FEATURES= $(BIN)/pytest $(KERNEL_TESTS:%=tests/%.py)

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
