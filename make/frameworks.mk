# Real frameworks against a scripted model server. CrewAI pins an older OpenAI client, and
# `opentelemetry-instrument` turns on every instrumentor that it finds, so those two live apart.
# So do the tracing backends' clients and the model libraries, which plug themselves into other packages.
LIVE_VENVS := venv-frameworks venv-crewai venv-zero-code venv-backends venv-libraries

.PHONY: test-frameworks node-vercel $(LIVE_VENVS)
test-all: test-frameworks

test-frameworks: $(LIVE_VENVS) node-vercel
	STEADYSPAN_TEST_CACHE=$(CACHE) $(BIN)/pytest -q -m slow tests/live

packages-of = "$$($(1)/bin/python -c 'import site; print(site.getsitepackages()[0])')"

# Copying .venv's editable install points a cached environment at this checkout, with no second compile.
$(LIVE_VENVS): venv-%: build
	$(BIN)/uv venv -q --allow-existing --python $(BIN)/python $(CACHE)/$@
	$(BIN)/uv pip install -q --compile-bytecode --python $(CACHE)/$@ -r pyproject.toml -r tests/live/requirements-$*.txt
	cp -r $(call packages-of,.venv)/*steadyspan* $(call packages-of,$(CACHE)/$@)

node-vercel:
	command -v npm >/dev/null || { $(APT) update && $(APT) install npm; }
	mkdir -p $(CACHE)/$@
	cp tests/live/vercel/* $(CACHE)/$@
	cd $(CACHE)/$@ && npm install --silent --no-audit --no-fund --prefer-offline
