# The real Collector, Jaeger, Prometheus, HAProxy and Kafka, and the tests that run against them.
# Set OTELCOL to use a Collector that you already have.
MANIFEST := collector_config/builder.yaml
BUILT_OTELCOL := $(CACHE)/otelcol-$(shell sha256sum $(MANIFEST) | cut -c1-12)/otelcol
OTELCOL ?= $(BUILT_OTELCOL)
JAEGER := $(CACHE)/jaeger-v1.75.0/jaeger
KAFKA := $(CACHE)/kafka-4.4.0
SERVERS := $(CACHE)/servers

.PHONY: otelcol dashboard test-pipeline

test-all: test-pipeline

# Much of their time is spent waiting, so there are more workers than cores.
test-pipeline: build otelcol $(JAEGER) $(KAFKA) $(SERVERS)
	OTELCOL=$(abspath $(shell command -v $(OTELCOL))) KAFKA_JARS=$(KAFKA) DATA=$(DATA) \
	PATH="$(dir $(JAEGER)):$(SERVERS)/usr/bin:$(SERVERS)/usr/sbin:$$PATH" \
	$(BIN)/pytest -q -m slow -n 4 --dist loadfile tests/pipeline

dashboard: build
	$(BIN)/python collector_config/grafana/dashboard.py > collector_config/grafana/dashboard.json

otelcol: $(filter $(BUILT_OTELCOL),$(OTELCOL))
	@echo $(OTELCOL)

$(BUILT_OTELCOL):
	mkdir -p $(@D)
	cp $(MANIFEST) $(@D)
	cd $(@D) && nice go run go.opentelemetry.io/collector/cmd/builder@v0.165.0 --config builder.yaml
	mv $(@D)/build/otelcol $@

# Only its answers are tested, so it is built without optimisation, which is quicker.
$(JAEGER):
	rm -rf $(@D) && mkdir -p $(@D)
	cd $(@D) && go mod init jaeger && go get -tool github.com/jaegertracing/jaeger/cmd/jaeger@v1.75.0
	cd $(@D) && nice go build -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o $@ github.com/jaegertracing/jaeger/cmd/jaeger

$(KAFKA):
	mvn -q -B -f tests/pipeline/kafka-pom.xml dependency:copy-dependencies -DoutputDirectory=$@.part
	mv $@.part $@

# Debian's packages are unpacked, not installed: installing them would start their services.
$(SERVERS):
	rm -rf $@.part && mkdir -p $@.part
	$(APT) update
	$(APT) satisfy --no-install-recommends "$$(apt-cache show --no-all-versions haproxy | sed -n 's/^Depends: //p')"
	cd $@.part && $(APT) download prometheus haproxy && for deb in *.deb; do dpkg -x $$deb . || exit; done
	mv $@.part $@
