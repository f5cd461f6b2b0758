# The manual's examples that need the recorded runs or a real framework.
.PHONY: test-docs
test-all: test-docs

test-docs: venv-frameworks
	DATA=$(DATA) STEADYSPAN_TEST_CACHE=$(CACHE) $(BIN)/pytest -q -m slow tests/test_docs.py
