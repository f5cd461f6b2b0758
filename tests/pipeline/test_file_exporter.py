"""Every format that the real Collector's file exporter writes can be read."""

import pytest

from pipeline.programs import Stack, address, receiver, until
from pipeline.traffic import agent_run, post, request
from steadyspan import Settings
from steadyspan.analysis import load
from steadyspan.inputs.files import Inputs

pytestmark = pytest.mark.slow


def test_every_format_of_the_file_exporter_is_read(tmp_path):
    endpoint = address()
    exporters = {
        f"file/{name}": {"path": str(tmp_path / name), "format": form, **packing}
        for form in ("json", "proto")
        for name, packing in ((form, {}), (f"{form}-zstd", {"compression": "zstd"}))
    }
    settings = {
        "receivers": {"otlp": receiver(http=endpoint)},
        "exporters": exporters,
        "service": {"pipelines": {"traces": {"receivers": ["otlp"], "exporters": list(exporters)}}},
    }

    def patterns(path):
        inputs = Inputs([path], on_problem=lambda half_written: None)
        return [run.verdict.pattern for run, _ in load.runs(inputs, Settings())]

    with Stack(tmp_path) as stack:
        stack.collector([], endpoint, settings)
        for number, stuck in (1, False), (2, True):
            body = request(agent_run(number, 20, stuck=stuck))
            post(f"http://{endpoint}/v1/traces", body, "application/x-protobuf")
        assert until(lambda: all(len(patterns(exporter["path"])) == 2 for exporter in exporters.values()), 60)
    for exporter in exporters.values():
        assert patterns(exporter["path"]) == ["healthy", "retry_storm"]
