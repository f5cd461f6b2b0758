# OpenTelemetry's file exporter needs an older SDK than the other environments have, so it lives apart.
.PHONY: test-logs
test-all: test-logs

test-logs: build
	$(BIN)/uv venv -q --allow-existing --python $(BIN)/python $(CACHE)/venv-logs
	$(BIN)/uv pip install -q --compile-bytecode --python $(CACHE)/venv-logs -r pyproject.toml -r tests/sdk/requirements.txt
	cp -r $(call packages-of,.venv)/*steadyspan* $(call packages-of,$(CACHE)/venv-logs)
	STEADYSPAN_TEST_CACHE=$(CACHE) $(BIN)/pytest -q -m slow tests/sdk/test_real_packages.py
