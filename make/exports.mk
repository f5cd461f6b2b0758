# Exports made by the real Jaeger, Phoenix and MLflow, and by the clients of Langfuse, LangSmith and Zipkin.
EXPORTS := $(CACHE)/venv-exports
EXPORTS_INSTALLED := $(EXPORTS)/installed-$(shell sha256sum tests/exports/requirements.txt | cut -c1-12)

.PHONY: test-exports venv-exports
test-all: test-exports

test-exports: build venv-exports $(JAEGER)
	EXPORTS_PYTHON=$(EXPORTS)/bin/python PATH="$(dir $(JAEGER)):$$PATH" $(BIN)/pytest -q -m slow tests/exports

venv-exports: $(EXPORTS_INSTALLED)

$(EXPORTS_INSTALLED): | build
	rm -f $(@D)/installed-*
	$(BIN)/uv venv -q --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install -q --python $(@D) -r tests/exports/requirements.txt
	touch $@
