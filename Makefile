PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNEL := $(wildcard beam_tfrecord/codec/kernel/*)

.PHONY: demo test lint format kernel schema

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml setup.py $(KERNEL) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml requirements-dev.txt | $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable '.[gcp,aws,dask,tensorflow]' -r requirements-dev.txt
	touch $@

DEV := $(VENV)/installed $(VENV)/installed-dev

demo: $(VENV)/installed
	$(BIN)/beam-tfrecord convert -c configs/quickstart.yaml -o out/demo --overwrite
	$(BIN)/beam-tfrecord head out/demo -n 2

test: $(DEV)
	$(BIN)/python -m pytest --quiet --numprocesses 2 --dist loadfile

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(DEV)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# The JSON Schema of the job file, for editors.
schema: $(VENV)/installed
	$(BIN)/python -c 'from beam_tfrecord.job import render; print(render.json_schema(), end="")' > configs/job.schema.json

# Rebuilds the C kernel in place, with warnings as errors.
kernel:
	CFLAGS='-Wall -Wextra -Werror' $(BIN)/python setup.py --quiet build_ext --inplace --force

include $(wildcard make/*.mk)
