# The package as users get it, on each Python, and on one SDK from each range whose private behaviour differs.
SDKS := 1.40.0 1.43.0
PYTHONS := 3.12 3.13 3.14

.PHONY: test-install wheel
test-all: test-install

wheel: build
	rm -rf dist && $(BIN)/uv build -q --python $(BIN)/python

test-install: wheel
	UV=$(abspath $(BIN))/uv SDKS="$(SDKS)" PYTHONS="$(PYTHONS)" CACHE=$(CACHE) tests/install.sh
