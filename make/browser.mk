# The HTML report in headless Chromium, and the file commands on the recorded runs.
# Set CHROMIUM to use a browser that is not `chromium` on the PATH.
.PHONY: test-browser pictures

test-all: test-browser

test-browser: build
	command -v $(or $(CHROMIUM),chromium) || { $(APT) update && $(APT) install --no-install-recommends chromium; }
	DATA=$(DATA) $(BIN)/pytest -q -m slow tests/files

# The pictures of the page in the README and the docs.
pictures: build
	$(BIN)/python docs/pictures.py $(DATA)/runs/swebench-java.jsonl.zst --labels $(DATA)/runs/labels.csv
