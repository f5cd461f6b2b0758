"""Every module loads. `make test-install` runs this on each Python."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import steadyspan

PACKAGE = Path(steadyspan.__file__).parent
EXTRAS = {"crewai", "langchain", "langchain_core", "langgraph"}
OFFLINE = {  # The frameworks would otherwise report to their makers.
    "AWS_EC2_METADATA_DISABLED": "true",
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
}
MODULES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in PACKAGE.rglob("*.py")
    if path.stem != "__main__"
)


@pytest.mark.parametrize("name", MODULES)
def test_a_module_needs_no_package_but_its_own_extra(name, monkeypatch):
    for switch, value in OFFLINE.items():
        monkeypatch.setenv(switch, value)
    try:
        assert importlib.import_module(name).__name__ == name
    except ModuleNotFoundError as error:
        if error.name.partition(".")[0] not in EXTRAS:
            raise
        pytest.skip(f"needs {error.name}")


def test_the_guard_does_not_load_the_sdk():
    program = "import sys, steadyspan; steadyspan.Guard(); print(*sys.modules, *dir(steadyspan))"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "opentelemetry.sdk" not in loaded and {"steadyspan.guard", "install"} <= set(loaded)


def test_every_public_name_loads():
    assert [getattr(steadyspan, name).__name__ for name in steadyspan.__all__] == steadyspan.__all__
