PYTHON ?= python3
BIN := .venv/bin
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/steadyspan
DATA ?= ../shared/data
# Suites run side by side, and apt-get fails if another is at work.
APT := flock /var/lock/steadyspan-apt apt-get -qq

.PHONY: demo test test-all lint docs build

demo: build
	$(BIN)/steadyspan demo

test: build
	$(BIN)/pytest -q -n auto

# Each file in make/ adds its own suite to this target.
test-all: test

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: build
	$(BIN)/python docs/generate.py

build: .venv/built

.venv/installed: pyproject.toml setup.py
	@command -v $(CC) >/dev/null || { echo "steadyspan needs a C compiler: install gcc or clang"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[dev]'
	touch $@ .venv/built

.venv/built: .venv/installed build_cffi.py
	$(BIN)/python setup.py -q build_ext --inplace --force
	touch $@

include $(wildcard make/*.mk)
