"""The docs' examples run, their links lead somewhere, and the registry agrees with the code."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from steadyspan import Settings
from steadyspan.patterns.diagnose import PATTERNS
from steadyspan.verdict import OUR_KEYS, STATES

ROOT = Path(__file__).parents[1]
PAGES = {
    str(page.relative_to(ROOT)): page.read_text() for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
}
EXAMPLE = re.compile(r"(?ms)(?<!<!-- not run -->\n)^```python\n(.*?)^```")


@pytest.mark.parametrize("page", sorted(page for page, text in PAGES.items() if EXAMPLE.search(text)))
def test_a_pages_examples_run(page, tmp_path):
    program = "\n".join(EXAMPLE.findall(PAGES[page]))
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", sorted(PAGES))
def test_a_pages_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", PAGES[page])
    assert [target for target in targets if not (ROOT / page).parent.joinpath(target).exists()] == []


def test_the_attribute_reference_is_up_to_date():
    assert PAGES["docs/attributes.md"] == runpy.run_path(ROOT / "docs/generate.py")["reference"]()


def test_the_registry_names_what_the_code_writes():
    registry = yaml.safe_load((ROOT / "semconv/registry/attributes.yaml").read_text())
    types = {attribute["key"]: attribute["type"] for attribute in registry["attributes"]}

    def values(key):
        return [member["value"] for member in types[key]["members"]]

    assert {key for key in types if not key.startswith("steadyspan.tree.")} == OUR_KEYS
    assert values("steadyspan.pattern") == [*PATTERNS, "healthy"]
    assert values("steadyspan.state") == list(STATES)


def test_every_setting_is_described():
    assert [name for name in Settings.__struct_fields__ if f"`{name}`" not in PAGES["docs/settings.md"]] == []
