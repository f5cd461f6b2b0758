# Speed and accuracy beside the peers. DATA names a folder of labelled runs: see CONTRIBUTING.md.
.PHONY: bench accuracy

bench: .venv/peers otelcol
	OTELCOL=$(OTELCOL) $(BIN)/python bench/speed.py $(DATA)

accuracy: .venv/peers
	$(BIN)/python bench/stuck.py $(DATA)
	$(BIN)/python bench/peers.py $(DATA)
	$(BIN)/python bench/grafts.py $(DATA)
	$(BIN)/python bench/outcomes.py $(DATA)

.venv/peers: .venv/installed | build
	$(BIN)/pip install -q -e '.[bench]'
	touch $@
