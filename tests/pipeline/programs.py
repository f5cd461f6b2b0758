"""Starts the real programs on free loopback ports, with the shipped configuration, and stops them again."""

import itertools
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import requests
import yaml

CONFIG = Path(__file__).parents[2] / "collector_config"
STEADYSPAN = Path(sys.executable).with_name("steadyspan")
QUIET = {"service": {"telemetry": {"metrics": {"level": "none"}, "logs": {"level": "warn"}}}}

# Below the kernel's own range, so that no outgoing connection takes a port while its server restarts.
# Each of pytest's workers has its own part.
_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_ports = itertools.count(20_000 + 3000 * (_worker % 4) + random.randrange(2500))


def chosen(request, parameter):
    """The values of a parameter among the tests that are to run, so that their work can begin at once."""
    tests = [item for item in request.session.items if item.path == request.path]
    given = (item.callspec.params for item in tests if hasattr(item, "callspec"))
    return list(dict.fromkeys(values[parameter] for values in given if parameter in values))


def address():
    for port in _ports:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return f"127.0.0.1:{port}"
    raise AssertionError


def listening(endpoint):
    host, port = endpoint.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def until(condition, seconds=300):
    """Polls until `condition()` is true, and says whether it came true in time."""
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return result


def receiver(**endpoints):
    return {"protocols": {protocol: {"endpoint": endpoint} for protocol, endpoint in endpoints.items()}}


class Program:
    def __init__(self, command, folder, endpoint, environment):
        self._command, self._folder, self._environment = command, folder, environment
        self.endpoint, self.log = endpoint, folder / "log"

    def start(self):
        with self.log.open("a") as log:
            self._process = subprocess.Popen(
                self._command, cwd=self._folder, env=os.environ | self._environment, stdout=log, stderr=log
            )
        until(lambda: listening(self.endpoint) or self._process.poll() is not None)
        assert listening(self.endpoint), self.log.read_text()

    def kill(self):
        self._process.kill()
        self._process.wait()


class Stack:
    """Each program gets a folder of its own under `folder`, which holds its log."""

    def __init__(self, folder):
        self._folder, self._programs = folder, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for program in self._programs:
            program.kill()
            if tail := program.log.read_text()[-2000:]:
                print(f"{program.log}:\n{tail}")  # pytest shows it if the test failed.
            shutil.rmtree(program.log.with_name("otelcol-queue"), ignore_errors=True)

    def run(self, command, endpoint, settings=None, **environment):
        """`settings` are written to settings.yaml in the program's working folder."""
        folder = self._folder / f"{len(self._programs)}-{Path(command[0]).name}"
        folder.mkdir()
        (folder / "settings.yaml").write_text(yaml.safe_dump(settings))
        self._programs.append(program := Program(command, folder, endpoint, environment))
        program.start()
        return program

    def collector(self, configs, endpoint, settings, **environment):
        files = [f"--config={CONFIG / name}" for name in configs]
        command = [
            os.environ["OTELCOL"],
            *files,
            f"--config=yaml:{json.dumps(QUIET)}",
            "--config=settings.yaml",
        ]
        return self.run(command, endpoint, settings, **environment)

    def gateway(self, grpc, http, export, compression):
        command = [STEADYSPAN, "serve", "--grpc", grpc, "--http", http, "--export", f"http://{export}"]
        command += ["--export-protocol", "grpc", "--export-compression", compression]
        return self.run(command, grpc, OTEL_METRIC_EXPORT_INTERVAL="1000")

    def file_backend(self, path, jaeger):
        """A Collector that writes spans to `path`, once Jaeger, if there is one, has them."""
        endpoint, exporters = address(), {}
        if jaeger:
            waiting = {"timeout": "120s", "sending_queue": {"enabled": False}}
            exporters["otlp_grpc"] = {
                "endpoint": jaeger,
                "tls": {"insecure": True},
                "compression": "none",
                **waiting,
            }
        exporters["file"] = {"path": str(path)}
        settings = {
            "receivers": {"otlp": receiver(grpc=endpoint)},
            "exporters": exporters,
            "service": {"pipelines": {"traces": {"receivers": ["otlp"], "exporters": list(exporters)}}},
        }
        return self.collector([], endpoint, settings).endpoint

    def jaeger(self):
        """The endpoints for OTLP and for queries."""
        otlp, query = address(), address()
        settings = {
            "extensions": {
                "jaeger_storage": {"backends": {"memory": {"memory": {"max_traces": 100_000}}}},
                "jaeger_query": {
                    "storage": {"traces": "memory"},
                    **receiver(http=query, grpc=address())["protocols"],
                },
            },
            "receivers": {"otlp": receiver(grpc=otlp)},
            "exporters": {"jaeger_storage_exporter": {"trace_storage": "memory"}},
            "service": {
                **QUIET["service"],
                "extensions": ["jaeger_storage", "jaeger_query"],
                "pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"]}},
            },
        }
        self.run(["jaeger", "--config=settings.yaml"], otlp, settings, OTEL_TRACES_SAMPLER="always_off")
        return otlp, query

    def prometheus(self, targets):
        settings = yaml.safe_load((CONFIG / "prometheus/prometheus.yml").read_text())
        settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        settings["rule_files"] = [str(CONFIG / "prometheus" / name) for name in settings["rule_files"]]
        settings["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
        endpoint = address()
        flags = [
            "--config.file=settings.yaml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={endpoint}",
        ]
        self.run(["prometheus", *flags, "--log.level=warn"], endpoint, settings)
        assert until(lambda: requests.get(f"http://{endpoint}/-/ready", timeout=120).ok)
        return endpoint

    def kafka(self):
        """A broker with the topics that kafka-front.yaml asks for."""
        broker, controller = address(), address()
        properties = self._folder / "kafka.properties"
        properties.write_text(f"""
            process.roles=broker,controller
            node.id=1
            controller.quorum.voters=1@{controller}
            controller.listener.names=CONTROLLER
            listeners=PLAINTEXT://{broker},CONTROLLER://{controller}
            log.dirs={self._folder / "kafka-data"}
            offsets.topic.replication.factor=1
            offsets.topic.num.partitions=1
        """)
        _java("kafka.tools.StorageTool", "format", "-t", "steadyspanTestClusterA", "-c", properties)
        self.run([*_JAVA, "kafka.Kafka", properties], broker)
        create = ["org.apache.kafka.tools.TopicCommand", "--bootstrap-server", broker, "--create"]
        create += ["--partitions", "12", "--config", "max.message.bytes=33554432"]
        for topic in "otlp_spans", "otlp_logs":
            _java(*create, "--topic", topic)
        return broker


_JAVA = ["java", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
_JAVA += ["-cp", f"{os.environ.get('KAFKA_JARS')}/*"]


def _java(*arguments):
    done = subprocess.run([*_JAVA, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Hop:
    """hop.yaml, with any overlays, around one steadyspan. Applications send to `url`."""

    def __init__(
        self, stack, backend, *overlays, direct=False, failover=False, compression="none", **environment
    ):
        entry, back, grpc, http, metrics = (address() for _ in range(5))
        self.url = f"http://{entry}/v1/traces"
        self.scraped = [metrics, http]  # Both show the same counts, which must not be added up.
        self.gateway = stack.gateway(grpc, http, backend if direct else back, compression)
        if failover:
            proxy = address()
            grpc = stack.run(
                ["haproxy", "-f", CONFIG / "haproxy.cfg"],
                proxy,
                FAILOVER_ENDPOINT=proxy,
                GATEWAY_GRPC_ENDPOINT=grpc,
                GATEWAY_HTTP_PORT=http.split(":")[1],
                RETURN_ENDPOINT=back,
            ).endpoint
        ports = {
            "receivers": {
                "otlp": receiver(grpc=address(), http=entry),
                "otlp/return": receiver(grpc=back, http=address()),
            },
            "exporters": {"prometheus": {"endpoint": metrics}},
        }
        environment |= {"GATEWAY_ENDPOINT": grpc, "BACKEND_ENDPOINT": backend, "BACKEND_INSECURE": "true"}
        self.collector = stack.collector(["hop.yaml", *overlays], entry, ports, **environment)


class Replicas:
    """kafka-front.yaml, a broker, and three of kafka-replica.yaml. Applications send to `url`."""

    def __init__(self, stack, backend):
        broker, entry = stack.kafka(), address()
        self.url = f"http://{entry}/v1/traces"
        self.hops = [
            Hop(stack, backend, "kafka-replica.yaml", KAFKA_BROKER=broker, HOSTNAME=name)
            for name in ("pod", "pod-8", "pod-80")
        ]
        ports = {"receivers": {"otlp": receiver(grpc=address(), http=entry)}}
        stack.collector(["kafka-front.yaml"], entry, ports, KAFKA_BROKER=broker)

        def settled():
            # A partition that moves while a run is in flight splits the run between two replicas.
            group = ["--bootstrap-server", broker, "--group", "steadyspan", "--describe", "--members"]
            members = _java("org.apache.kafka.tools.consumer.group.ConsumerGroupCommand", *group)
            partitions = [line.split()[-1] for line in members.splitlines() if line.startswith("steadyspan")]
            return partitions == ["4"] * 6  # Each replica has a consumer for each topic.

        assert until(settled)
