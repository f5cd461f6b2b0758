# Real coding agents against a scripted model server. The PyPI package is only a way to get Claude Code.
AGENTS := $(CACHE)/coding-agents
CLAUDE_CODE := 0.2.205
AGENTS_INSTALLED := $(AGENTS)/installed-$(CLAUDE_CODE)-$(shell sha256sum tests/coding_agents/package.json | cut -c1-12)
# A network of its own, which has nothing but loopback.
OFFLINE := unshare --net sh -c 'ip link set lo up && exec "$$@"' -

.PHONY: test-agents coding-agents
test-all: test-agents

test-agents: build coding-agents
	command -v ip >/dev/null || { $(APT) update && $(APT) install iproute2; }
	STEADYSPAN_TEST_AGENTS=$(AGENTS) $(OFFLINE) timeout --kill-after=10 900 $(BIN)/pytest -q -m slow tests/coding_agents

coding-agents: $(AGENTS_INSTALLED)

$(AGENTS_INSTALLED): | build
	command -v npm >/dev/null || { $(APT) update && $(APT) install npm; }
	mkdir -p $(@D) && rm -f $(@D)/installed-*
	cp tests/coding_agents/package.json $(@D)
	cd $(@D) && npm install --silent --no-audit --no-fund --prefer-offline
	$(BIN)/uv pip install -q --python $(BIN)/python --target $(@D)/python --no-deps claude-agent-sdk==$(CLAUDE_CODE)
	touch $@
