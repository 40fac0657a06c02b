PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Every stage is a new process, and would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: suite test lint

suite: $(VENV)/.suite
	$(BIN)/pytest --npu-target=630

test: $(VENV)/.dev
	$(BIN)/pytest tests -n auto --dist loadfile -q -rs

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.suite $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[$*]'
	touch $@
