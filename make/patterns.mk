# Every verdict on the recorded runs, against its own spans.
.PHONY: test-patterns
test-all: test-patterns

test-patterns: build
	DATA=$(DATA) $(BIN)/pytest -q -m slow tests/patterns
