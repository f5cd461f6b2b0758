# Exports made by the real Jaeger, Phoenix and MLflow, and by the clients of Langfuse, LangSmith and Zipkin.
.PHONY: test-exports venv-exports
test-all: test-exports

test-exports: venv-exports $(JAEGER)
	EXPORTS_PYTHON=$(CACHE)/venv-exports/bin/python PATH="$(dir $(JAEGER)):$$PATH" $(BIN)/pytest -q -m slow tests/exports

venv-exports: build
	$(BIN)/uv venv -q --allow-existing --python $(BIN)/python $(CACHE)/$@
	$(BIN)/uv pip install -q --python $(CACHE)/$@ -r tests/exports/requirements.txt
