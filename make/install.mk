# The package as users get it, on each Python, and on one SDK from each range whose private behaviour differs.
# Each pair is PYTHON:SDK. `make test` has the oldest Python, and both it and NEWEST_PYTHON have the newest SDK.
PAIRS := 3.12:1.40.0 3.13:1.43.0
NEWEST_PYTHON := 3.14

.PHONY: test-install wheel
test-all: test-install

wheel: build
	rm -rf dist && $(BIN)/uv build -q --python $(BIN)/python

test-install: build
	UV=$(abspath $(BIN))/uv PAIRS="$(PAIRS)" NEWEST_PYTHON=$(NEWEST_PYTHON) CACHE=$(CACHE) tests/install.sh
