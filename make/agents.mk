# Real coding agents against a scripted model server. The PyPI package is only a way to get Claude Code.
AGENTS := $(CACHE)/coding-agents

.PHONY: test-agents coding-agents
test-all: test-agents

test-agents: coding-agents
	STEADYSPAN_TEST_AGENTS=$(AGENTS) $(BIN)/pytest -q -m slow tests/agents

# node-vercel installs npm.
coding-agents: build node-vercel
	mkdir -p $(AGENTS)
	cp tests/agents/package.json $(AGENTS)
	cd $(AGENTS) && npm install --silent --no-audit --no-fund --prefer-offline
	$(BIN)/uv pip install -q --python $(BIN)/python --target $(AGENTS)/python --no-deps claude-agent-sdk==0.2.205
