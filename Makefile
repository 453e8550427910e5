PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The extra that fits the driver: cu12, cu13, or nothing where there is no GPU.
DRIVER := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[ A-Z]* Version: *\([0-9]*\).*/\1/p')
CUDA ?= $(if $(DRIVER),$(shell [ $(DRIVER) -ge 13 ] && echo cu13 || { [ $(DRIVER) -eq 12 ] && echo cu12; }))
# Without a GPU, the tests still compile every CUDA kernel, where NVIDIA has wheels for that.
FOR_TESTS := $(or $(CUDA),$(if $(filter Linux,$(shell uname)),nvrtc))

PYTEST := -m pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal

# `make matrix MATRIX=3.14t` runs one entry, and `PYTHON_3.14t=/path/to/python` chooses its Python.
MATRIX ?= 3.13 3.14 3.14t numpy-2.0.0
MATRIX_DIR ?= .venv-matrix

.PHONY: demo test matrix lint docs notebook $(MATRIX:%=test-%)

demo: $(VENV)/has-$(or $(CUDA),base)
	$(BIN)/python -m senders

test: $(VENV)/has-test $(VENV)/has-$(or $(FOR_TESTS),base)
	$(BIN)/python $(PYTEST) $(ARGS)

matrix:
	@$(MAKE) --no-print-directory --keep-going $(MATRIX:%=test-%)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy tests/typing
	$(BIN)/pyright --pythonpath $(BIN)/python tests/typing

docs: $(VENV)/has-docs
	$(BIN)/zensical build --strict

notebook: $(VENV)/has-docs
	$(BIN)/python docs/make_notebook.py docs/tutorial.md docs/tutorial.ipynb

$(VENV)/has-%: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter base,$*),,[$*])'
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# An entry of the matrix is a version of Python, or a version of NumPy on the oldest Python.
ENTRY_PYTHON = $(if $(filter numpy-%,$*),3.11,$*)
ENTRY_NUMPY = $(if $(filter numpy-%,$*),numpy==$(*:numpy-%=%),numpy)
ENTRY_CONDA = $(if $(filter %t,$*),python-freethreading=$(*:t=),python=$(ENTRY_PYTHON))
ENTRY_BIN = $(abspath $(MATRIX_DIR))/$*/bin

# Without PYTHON_GIL=0, one extension that asks for the GIL would bring it back for all the tests.
$(MATRIX:%=test-%): test-%: $(MATRIX_DIR)/%/has-test
	PYTHONPATH="$(CURDIR)" $(if $(filter %t,$*),PYTHON_GIL=0) "$(ENTRY_BIN)/python" $(PYTEST) $(ARGS)

$(MATRIX:%=$(MATRIX_DIR)/%/has-test): $(MATRIX_DIR)/%/has-test: pyproject.toml | $(MATRIX_DIR)/%/bin/python
	"$(ENTRY_BIN)/python" tests/install_wheels.py $(ENTRY_NUMPY) test $(FOR_TESTS)
	@touch $@

# A Python is tried, not just looked for: pyenv puts on PATH even those that it will not run.
$(MATRIX:%=$(MATRIX_DIR)/%/bin/python): $(MATRIX_DIR)/%/bin/python:
	@if [ -n "$(PYTHON_$*)" ] || python$(ENTRY_PYTHON) -c "" 2>/dev/null; then \
	    "$(or $(PYTHON_$*),python$(ENTRY_PYTHON))" -m venv --clear $(MATRIX_DIR)/$* \
	    || { rm -f $@; exit 1; }; \
	elif command -v micromamba >/dev/null; then \
	    micromamba create --quiet --yes --prefix "$(abspath $(MATRIX_DIR))/$*" \
	        --override-channels --channel conda-forge $(ENTRY_CONDA) pip; \
	else \
	    echo "Put python$(ENTRY_PYTHON) or micromamba on PATH, or set PYTHON_$*." >&2; exit 1; \
	fi
